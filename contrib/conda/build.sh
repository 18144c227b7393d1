#!/usr/bin/env bash
# Run by rattler-build, in a copy of the source.
set -euo pipefail

./autogen.sh
./configure --prefix="$PREFIX" --with-ucx="$PREFIX" \
    --with-cuda="$BUILD_PREFIX" --disable-werror NVCCFLAGS="-ccbin $CXX"
make -j "$CPU_COUNT"
make install

# A user's CUDA headers are in the environment, as the toolkit here is not kept.
sed -i "s|$BUILD_PREFIX|$PREFIX|g" "$PREFIX/lib/pkgconfig/ucx-ucp-ext.pc"
