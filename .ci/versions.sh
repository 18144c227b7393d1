# shellcheck shell=bash disable=SC2034,SC2154 # run and stages.sh share the variables
# shellcheck disable=SC2030,SC2031 # each subshell keeps its exports on purpose
# The stage "versions".

# One light build, with the oldest UCX and CUDA, runs on each UCX.
version_suites="abi/test_module iface/test_over_ucp staging/test_staged_messages"
version_suites+=" copy/test_host_memory iface/test_direct am/test_lanes loader/test_yield"
version_programs="$version_suites abi/list_components abi/open_libraries"
version_programs+=" loader/print_settings iface/test_lists"
other_ucx=$root/build/ci/ucx

# One for each UCX that NIXL has bundled: 1.20, an early 1.21, 1.21, 1.22 and 1.23.
nixl_versions=(1.0.0 1.0.1 1.3.2 1.4.1 "$nixl_version")

provide_versions() { provide_toolchain; }

build_versions()
{
    local cuda ucx version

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
    for version in "${nixl_versions[@]}"; do
        fetch_wheels "$other_ucx/nixl-$version" "nixl-cu12==$version"
    done

    # Before 1.4, NIXL imports PyTorch, if only to recognize its tensors.
    fetch_wheels "$other_ucx/for-nixl" numpy
    echo 'class Tensor: ...' > "$other_ucx/for-nixl/torch.py"
}

# with_ucx_of_nixl VERSION COMMAND...
with_ucx_of_nixl()
(
    local wheel=$other_ucx/nixl-$1 library

    # NIXL's libraries find their modules only under their own names.
    mkdir -p "$wheel"/{bin,lib}

    # A copy, so that its run path leads to these libraries
    cp --remove-destination "$other_ucx/conda-1.22/bin/ucx_perftest" "$wheel/bin"
    for library in "$wheel"/*.libs/libuc[mpst]-*; do
        ln -sf "$library" "$wheel/lib/$(basename "${library%-*}").so.0"
    done

    "${@:2}" "NIXL $1" "$wheel/lib" "$(echo "$wheel"/*.libs/libuc[mpst]-*)"
)

# test_nixl VERSION
test_nixl()
(
    local output

    echo "--- NIXL $1's own transfers"
    export PYTHONPATH=$other_ucx/nixl-$1:$other_ucx/for-nixl
    export UCX_CUDA_IPC_RC_PRINT_COUNTERS=y
    output=$(timeout 120 "$root/build/ci/versions/test/run-test" \
        python3 contrib/clients/nixl_blocks.py --quick --package nixl_cu12 2>&1) ||
        fail "$output"
    grep "^cuda_rc: .* bytes=$((32 << 20)) .* errors=0 " <<< "$output" ||
        fail "cuda_rc did not carry NIXL's blocks: $output"
)

# test_on_ucx NAME [DIRECTORY [PRELOAD]]
test_on_ucx()
(
    echo "--- on $1"
    export LD_LIBRARY_PATH=${2-} LD_PRELOAD=${3-}
    export UCX_MEM_BISTRO_GRACE_DURATION=0 UCX_WARN_UNUSED_ENV_VARS=n
    run_tests versions/test/uct "$version_programs" "$version_suites loader/check_modes.sh $scripts"
    "$root/build/ci/versions/test/run-test" ucx_cuda_perftest --check

    # That UCX's own ucx_perftest, behind the wrapper. NIXL's has none, and borrows one.
    # shellcheck disable=SC2016 # for the inner shell
    srcdir=$root/test/uct "$root/build/ci/versions/test/run-test" sh -c \
        'PATH=${PATH%%:*}:$0:$PATH "$srcdir/am/stock_perftest.sh"' "${2-}/../bin"
    run_tests versions/test/conformance ucm_hooks
    run_tests versions/test/ucp_ext "request/test_transfer request/test_calls"
)

test_versions()
{
    local scripts="abi/check_layouts.sh abi/check_loading.sh" version

    test_on_ucx "the wheel of $oldest_ucx"
    run_tests versions/test/conformance ucm_hooks stock_perftest.sh
    test_on_ucx "conda's 1.19" "$other_ucx/conda-1.19/lib"
    test_on_ucx "the wheel of 1.20" "$other_ucx/wheel-1.20/libucx/lib"
    test_on_ucx "conda's 1.22" "$other_ucx/conda-1.22/lib"

    # NIXL's InfiniBand modules crash at exit beside the libibverbs that Open MPI brings.
    local -x UCX_MODULES=^ib,rdmacm

    # Only this UCX has the attributes of the scatter-gather get.
    scripts=iface/test_lists
    with_ucx_of_nixl "$nixl_version" test_on_ucx
    for version in "${nixl_versions[@]}"; do
        test_nixl "$version"
    done
}
