# shellcheck shell=bash disable=SC2034,SC2154 # run and stages.sh share the variables
# shellcheck disable=SC2030,SC2031 # each subshell keeps its exports on purpose
# The stage "versions".

# One light build, with the oldest UCX and CUDA, runs on each UCX.
version_suites="abi/test_module iface/test_over_ucp staging/test_staged_messages"
version_suites+=" copy/test_host_memory"
version_programs="$version_suites abi/list_components abi/list_components_linked abi/open_libraries"
other_ucx=$root/build/ci/ucx

provide_versions() { provide_toolchain; }

build_versions()
{
    local cuda ucx library

    cuda=$(WITH_CUDA=fetch:12 provide_cuda "$root/build/cuda")
    ucx=$(WITH_UCX=fetch:$oldest_ucx provide_ucx "$root/build/ucx" "$cuda")
    configure_tree versions --enable-werror --disable-dependency-tracking \
        CFLAGS=-O0 CXXFLAGS=-O0
    make_in versions -j "$(nproc)" > /dev/null
    build_tests versions/test/uct "$version_programs"
    build_tests versions/test/conformance ucm_hooks
    build_tests versions/test/ucp_ext "request/test_transfer request/test_calls"

    fetch_conda "$other_ucx/conda-1.19" ucx=1.19 cuda-version=12
    fetch_conda "$other_ucx/conda-1.22" ucx=1.22 cuda-version=12
    fetch_wheels "$other_ucx/wheel-1.20" "libucx-cu12==1.20.*"
    fetch_wheels "$other_ucx/nixl" "nixl-cu12==$nixl_version"

    # NIXL's libraries find their modules only under their own names.
    mkdir -p "$other_ucx/nixl/lib"
    for library in "$other_ucx"/nixl/*.libs/libuc[pst]-*; do
        ln -sf "$library" "$other_ucx/nixl/lib/$(basename "${library%-*}").so.0"
    done
}

# test_on_ucx NAME [DIRECTORY [PRELOAD]]
test_on_ucx()
(
    echo "--- on $1"
    export LD_LIBRARY_PATH=${2-} LD_PRELOAD=${3-}
    export UCX_MEM_BISTRO_GRACE_DURATION=0 UCX_WARN_UNUSED_ENV_VARS=n
    run_tests versions/test/uct "$version_programs" "$version_suites $scripts"
    "$root/build/ci/versions/test/run-test" ucx_cuda_perftest --check
    run_tests versions/test/conformance ucm_hooks
    run_tests versions/test/ucp_ext "request/test_transfer request/test_calls"
)

test_versions()
{
    local scripts="abi/check_layouts.sh abi/check_loading.sh"

    test_on_ucx "the wheel of $oldest_ucx"
    run_tests versions/test/conformance ucm_hooks stock_perftest.sh
    test_on_ucx "conda's 1.19" "$other_ucx/conda-1.19/lib"
    test_on_ucx "the wheel of 1.20" "$other_ucx/wheel-1.20/libucx/lib"
    test_on_ucx "conda's 1.22" "$other_ucx/conda-1.22/lib"
    scripts=
    # Its InfiniBand modules crash at exit beside the libibverbs that Open MPI brings.
    UCX_MODULES=^ib test_on_ucx "NIXL's 1.23" \
        "$other_ucx/nixl/lib" "$(echo "$other_ucx"/nixl/*.libs/libuc[pst]-*)"
}
