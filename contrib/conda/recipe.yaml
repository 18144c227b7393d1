# For rattler-build; see docs/installing.md.
package:
  name: ucx-cuda-rc
  version: 0.2.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script:
    file: build.sh
    env:
      NVCC_ARCH_FLAGS: ${{ env.get("NVCC_ARCH_FLAGS", default="-arch=all") }}
  dynamic_linking:
    # It comes with the driver.
    missing_dso_allowlist:
      - libcuda.so.1

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - autoconf
    - automake
    - libtool
    - make
    - pkg-config
    - cuda-cudart-dev
    - cuda-nvcc-impl
    - cuda-nvtx-dev
    - cuda-version ${{ cuda_version }}.*
  host:
    - ucx ${{ ucx }}.*
  run:
    # The module knows the private layouts of these.
    - ucx >=${{ ucx }},<1.24
    # Optional for ucx, which takes GPU memory for host memory without it.
    - cuda-cudart
    - cuda-version ${{ (cuda_version | split("."))[0] }}.*
  ignore_run_exports:
    by_name:
      - libstdcxx

tests:
  - package_contents:
      bin:
        - ucx_cuda_perftest
      include:
        - ucp_ext/ucp_ext.h
        - ucp_ext/ucp_ext_coll.h
        - ucp_ext/ucp_ext_list.h
        - uct/cuda_ipc_rc/cuda_ipc_rc.h
      files:
        - lib/libucp_ext.so.0
        - lib/pkgconfig/ucx-ucp-ext.pc
        - lib/ucx/libuct_cudarc.so.0
        - share/man/man1/ucx_cuda_perftest.1

about:
  summary: A UCX transport for GPU memory, and UCP calls that take a CUDA stream
  license: BSD-3-Clause
  license_file: LICENSE
