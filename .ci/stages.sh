# shellcheck shell=bash disable=SC2034,SC2154 # run sets $root and $logs, and reads $stages
# shellcheck disable=SC2030,SC2031 # each subshell keeps its exports on purpose
# The stages of CI: provide_STAGE installs, build_STAGE compiles, and test_STAGE
# runs. Each of the three is optional.

# The longest builds first.
stages=(python install asan test versions tsan fuzz lint tidy torch)

# Outside the checkout, so that nothing of that can be imported by mistake.
venv=${TMPDIR:-/tmp}/ucx-cuda-rc-ci-$EUID/venv

# The newest wheel. The stage "versions" tests the others.
export WITH_UCX=${WITH_UCX:-fetch}
export CONFIGURE_ARGUMENTS=--enable-werror

# It brings UCX 1.23.
nixl_version=1.5.2

# Many tests sleep, so the cores can take more than one each.
test_jobs=$((2 * $(nproc)))

# Lists, each ended by a NUL, the files to lint that match the patterns: those
# that differ from the commit $changed_since, or else all.
project_files()
{
    if [[ -v changed_since ]]; then
        git diff -z --name-only --diff-filter=d "$changed_since" -- "$@"
        git ls-files -z --others --exclude-standard -- "$@"
    else
        git ls-files -z --cached --others --exclude-standard -- "$@"
    fi
}

# Sets $ucx and $cuda to quickstart's.
provide_toolchain()
{
    install_build_packages
    install_test_packages
    cuda=$(provide_cuda "$root/build/cuda")
    ucx=$(provide_ucx "$root/build/ucx" "$cuda")
    [[ -x configure ]] || ./autogen.sh &> /dev/null
}

# configure_tree NAME [ARGUMENT...]
# Configures build/ci/NAME afresh, for $ucx and $cuda. One GPU architecture is
# enough here: the test stage compiles for them all, and without assertions.
configure_tree()
{
    local tree=$root/build/ci/$1

    shift
    rm -rf "$tree"
    mkdir -p "$tree"
    env -C "$tree" "$root/configure" --quiet --with-ucx="$ucx" \
        --with-cuda="$cuda" --enable-assertions NVCC_ARCH_FLAGS=-arch=sm_90 "$@"
}

# make_in TREE[/DIRECTORY] [ARGUMENT...]
make_in()
{
    make -C "$root/build/ci/$1" --no-print-directory --silent "${@:2}"
}

# build_tests TREE[/DIRECTORY] [PROGRAMS]
build_tests()
{
    make_in "$1" -j "$(nproc)" check TESTS= ${2:+check_PROGRAMS="$2"} > /dev/null
}

# run_tests TREE[/DIRECTORY] [PROGRAMS [TESTS]]
run_tests()
{
    make_in "$1" -j "$test_jobs" --output-sync --keep-going check \
        ${2:+check_PROGRAMS="$2" TESTS="${3-$2}"}
}


provide_test() { provide_toolchain; }

build_test()
{
    contrib/quickstart env > /dev/null
    build_tests ../objects
}

test_test()
{
    PIP_CONSTRAINT=$root/.ci/requirements.txt contrib/quickstart test
    contrib/quickstart run
}


provide_lint() { install_programs clang-format mandoc shellcheck; }

build_lint()
{
    .ci/check-includes
    project_files '*.[ch]' '*.cc' '*.cpp' '*.cu' |
        xargs -0r clang-format --dry-run --Werror
    project_files '*.sh' .ci/run '.ci/check-*' config/log-driver \
        config/stock-program.in contrib/quickstart test/run-test.in |
        xargs -0r shellcheck --external-sources
    # Without the links, which make check follows. The pages carry no date.
    project_files 'man/*.[1-8]' | { xargs -0r grep -LZ '^\.so ' || true; } |
        { xargs -0r mandoc -T lint -W warning 2>&1 || true; } |
        awk '!/missing date/ { print; found = 1 } END { exit found }'
}


provide_tidy()
{
    provide_toolchain
    install_programs clang-tidy clang-22
    fetch_wheels "$root/build/ci/dlpack" 'apache-tvm-ffi==0.1.*'
}

# check_locks FLAG...
# A changed header can break any file's contract, so this reads them all. Clang
# cannot tell that two pointers name one object, hence "no-precise", and glibc's
# types are not marked as locks, hence "no-attributes".
check_locks()
{
    find src/{common,ucp_ext,uct} -name '*.c' -print0 |
        xargs -0 -P "$(nproc)" -n 16 clang-22 "$@" -fsyntax-only \
            -DUCX_CUDA_CHECK_LOCKS -include common/locks.h -Wno-everything -Werror \
            -Wthread-safety{,-beta,-pointer} -Wno-thread-safety-{precise,attributes}
}

# tidy_with TREE, which holds the generated headers.
tidy_with()
{
    local flags=(-D_GNU_SOURCE -DENABLE_ASSERT -Isrc -Itest/common -Itest/uct/common -Itest/ucp_ext/common
        -DPERF_BENCHMARK_PATH='""' -DNVTX_SPY_LIBRARY='""') directory

    for directory in "$ucx/include" "$cuda"/{,targets/*/}include \
        "$(python_include_directory)" build/ci/dlpack/tvm_ffi/include; do
        flags+=(-isystem "$directory")
    done
    mapfile -t -O "${#flags[@]}" flags < <(find "$1" \
        \( -name '*.fatbin.h' -o -name config.h \) -printf '-I%h\n')

    check_locks "${flags[@]}"
    project_files '*.c' '*.cc' '*.cpp' |
        xargs -0r -P "$(nproc)" -I {} clang-tidy --quiet {} -- "${flags[@]}" 2>&1 |
        sed -u '/^[0-9]* warnings* generated\.$/d'
}

test_tidy()
{
    build_test
    tidy_with build/objects
}


provide_asan() { provide_toolchain; }

build_asan()
{
    configure_tree asan --enable-asan --disable-werror \
        --disable-dependency-tracking CFLAGS='-g -O1'
    build_tests asan
}

test_asan() { run_tests asan; }


# Only the suites in which threads share our state, the longest first.
tsan_suites="staging/test_stager import/test_kill staging/test_staged_messages"
tsan_suites+=" import/test_reuse export/test_allocators import/test_mapping"
tsan_suites+=" iface/test_wakeup copy/test_burst loader/test_yield am/test_kills"

provide_tsan() { provide_toolchain; }

build_tsan()
{
    local directory

    configure_tree tsan --enable-tsan --disable-werror \
        --disable-dependency-tracking CFLAGS='-g -O1'
    make_in tsan config/gpu_probe
    for directory in src/{common,uct/cuda_ipc_rc,ucp_ext,tools/perf/gpu} test/{emulator,common}; do
        make_in "tsan/$directory" -j "$(nproc)"
    done
    build_tests tsan/test/ucp_ext
    build_tests tsan/test/uct "$tsan_suites import/test_reclaim"
}

test_tsan()
{
    run_tests tsan/test/ucp_ext
    CUDA_RC_TEST_KILL_ROUNDS=60 run_tests tsan/test/uct "$tsan_suites"
    CK_RUN_CASE=reclaim run_tests tsan/test/uct import/test_reclaim
}


provide_fuzz()
{
    provide_toolchain
    install_libfuzzer
}

build_fuzz()
{
    configure_tree fuzz
    make_in fuzz/test/fuzz -j "$(nproc)" fuzzers
}

test_fuzz() { make_in fuzz/test/fuzz -j "$(nproc)" fuzz; }


provide_install() { provide_toolchain; }

# Does the work of make distcheck too, without running the suite again.
build_install()
{
    test/install/test_install.sh --with-ucx="$ucx" --with-cuda="$cuda"
}


# One tree that is kept, and only the files that differ from the commit at which
# this last passed, or else from HEAD.
quick_passed_at=$root/build/ci/quick/passed-at

provide_quick()
{
    provide_lint
    provide_tidy
    changed_since=$(git rev-parse --quiet --verify \
        "$(cat "$quick_passed_at" 2> /dev/null)^{commit}" || echo HEAD)
}

build_quick()
{
    [[ -f build/ci/quick/Makefile ]] || configure_tree quick --enable-werror
    build_lint
    if [[ $(project_files '*.py' '*.pyi' | wc -c) -gt 0 ]]; then
        create_venv
        lint_python
        check_types
    fi
    build_tests quick
    tidy_with build/ci/quick
}

test_quick()
{
    run_tests quick
    git rev-parse HEAD > "$quick_passed_at"
}
