# shellcheck shell=bash disable=SC2034,SC2154 # run sets $root, and reads $stages
# The stages of CI: provide_STAGE installs, build_STAGE compiles, and test_STAGE
# runs. Each of the three is optional.

# The longest builds first.
stages=(install asan test oldest_wheel tsan oldest_conda newest_conda python
    fuzz lint tidy)
venv=$root/build/ci/venv

# The newest wheel. The stages named after a UCX test the others.
export WITH_UCX=${WITH_UCX:-fetch}
export CONFIGURE_ARGUMENTS=--enable-werror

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
    cuda=$(provide_cuda "$root/build/cuda")
    ucx=$(provide_ucx "$root/build/ucx" "$cuda")
    [[ -x configure ]] || ./autogen.sh &> /dev/null
}

# configure_tree NAME [ARGUMENT...]
# Configures build/ci/NAME afresh, for $ucx and $cuda. One GPU architecture is
# enough here: the test stage compiles for them all.
configure_tree()
{
    local tree=$root/build/ci/$1

    shift
    rm -rf "$tree"
    mkdir -p "$tree"
    env -C "$tree" "$root/configure" --quiet --with-ucx="$ucx" \
        --with-cuda="$cuda" NVCC_ARCH_FLAGS=-arch=sm_90 "$@"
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
    contrib/quickstart test
    contrib/quickstart run
}


provide_lint() { install_programs clang-format mandoc shellcheck; }

build_lint()
{
    project_files '*.[ch]' '*.cc' '*.cpp' '*.cu' |
        xargs -0r clang-format --dry-run --Werror
    project_files '*.sh' .ci/run .ci/check-skips config/log-driver \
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
    install_programs clang-tidy
}

# tidy_with TREE, which holds the generated headers.
tidy_with()
{
    local flags=(-D_GNU_SOURCE -Isrc -Itest/common -Itest/uct
        -DPERF_BENCHMARK_PATH='""' -DNVTX_SPY_LIBRARY='""') directory

    for directory in "$ucx/include" "$cuda"/{,targets/*/}include; do
        flags+=(-isystem "$directory")
    done
    mapfile -t -O "${#flags[@]}" flags < <(find "$1" \
        \( -name '*.fatbin.h' -o -name config.h \) -printf '-I%h\n')

    project_files '*.c' '*.cc' '*.cpp' |
        xargs -0r -P "$(nproc)" -I {} clang-tidy --quiet {} -- "${flags[@]}" 2>&1 |
        sed -u '/^[0-9]* warnings* generated\.$/d'
}

test_tidy()
{
    build_test
    tidy_with build/objects
}


# The copy of the requirements marks an environment as whole and up to date.
create_venv()
{
    ! cmp -s .ci/requirements.txt "$venv/requirements.txt" || return 0
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile \
        --only-binary :all: --requirement .ci/requirements.txt
    cp .ci/requirements.txt "$venv"
}

lint_python()
{
    project_files '*.py' | xargs -0r "$venv/bin/ruff" check --no-cache
    project_files '*.py' | xargs -0r "$venv/bin/ruff" format --no-cache --diff
    project_files '*.py' ':!*/test_*.py' ':!*/conftest.py' ':!*/tests/*' |
        xargs -0r "$venv/bin/mypy" --strict --cache-dir build/ci/mypy
}

# From a git URL, and then from a wheel of the working tree, which stays.
install_python_package()
{
    local pip=("$venv/bin/pip" --quiet --disable-pip-version-check)
    local wheels=$root/build/ci/wheels source

    rm -rf "$wheels" contrib/python/build
    "${pip[@]}" wheel --no-deps --wheel-dir "$wheels" contrib/python
    for source in "git+file://$root#subdirectory=contrib/python" "$wheels"/*.whl; do
        "${pip[@]}" install --no-deps --force-reinstall "$source"
        env -C / "$venv/bin/python" -c 'import ucx_cuda_rc.comm'
    done
}

provide_python()
{
    provide_toolchain
    python3 -c 'import ensurepip' &> /dev/null || install_packages python3-venv
}

build_python()
{
    create_venv
    lint_python
    install_python_package
}

# UCXX takes the UCX of our build, not that of its own wheel.
test_python()
(
    exports=$(contrib/quickstart env)
    eval "$exports"
    UCX_MEM_BISTRO_GRACE_DURATION=0 RAPIDS_LIBUCX_PREFER_SYSTEM_LIBRARY=true \
        "$venv/bin/pytest" --quiet -rs -p no:cacheprovider contrib
)


provide_asan() { provide_toolchain; }

build_asan()
{
    configure_tree asan --enable-asan --disable-werror \
        --disable-dependency-tracking CFLAGS='-g -O1'
    build_tests asan
}

test_asan() { run_tests asan; }


# Only the suites in which threads share our state.
tsan_suites="test_wakeup test_burst"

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
    build_tests tsan/test/uct "$tsan_suites test_reclaim"
}

test_tsan()
{
    run_tests tsan/test/ucp_ext
    run_tests tsan/test/uct "$tsan_suites"
    CK_RUN_CASE=reclaim run_tests tsan/test/uct test_reclaim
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


# The suites that depend on the version of UCX, in a light build.
version_suites="test_module test_over_ucp test_staged_messages"
version_programs="$version_suites list_components list_components_linked"

# build_versions NAME, for $ucx and $cuda
build_versions()
{
    configure_tree "$1" --enable-werror --disable-dependency-tracking \
        CFLAGS=-O0 CXXFLAGS=-O0
    make_in "$1" -j "$(nproc)" > /dev/null
    build_tests "$1/test/uct" "$version_programs"
    build_tests "$1/test/conformance" ucm_hooks
    build_tests "$1/test/ucp_ext" "test_transfer test_calls"
}

test_versions()
{
    run_tests "$1/test/uct" "$version_programs" \
        "$version_suites check_layouts.sh check_loading.sh"
    "$root/build/ci/$1/test/run-test" ucx_cuda_perftest --check
    run_tests "$1/test/conformance" ucm_hooks "ucm_hooks stock_perftest.sh"
    run_tests "$1/test/ucp_ext" "test_transfer test_calls"
}

# build_for_conda_ucx NAME SERIES
build_for_conda_ucx()
{
    local ucx=$root/build/ci/conda/ucx-$2

    fetch_conda "$ucx" "ucx=$2" "cuda-version=$(cuda_major_of "$cuda")"
    build_versions "$1"
}

provide_oldest_wheel() { provide_toolchain; }
provide_oldest_conda() { provide_toolchain; }
provide_newest_conda() { provide_toolchain; }

build_oldest_wheel()
{
    local cuda ucx

    cuda=$(WITH_CUDA=fetch:12 provide_cuda "$root/build/cuda")
    ucx=$(WITH_UCX=fetch:$oldest_ucx provide_ucx "$root/build/ucx" "$cuda")
    build_versions oldest_wheel
}

build_oldest_conda() { build_for_conda_ucx oldest_conda "$oldest_ucx"; }
build_newest_conda() { build_for_conda_ucx newest_conda "$newest_ucx"; }

test_oldest_wheel() { test_versions oldest_wheel; }
test_oldest_conda() { test_versions oldest_conda; }
test_newest_conda() { test_versions newest_conda; }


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
    if [[ $(project_files '*.py' | wc -c) -gt 0 ]]; then
        create_venv
        lint_python
    fi
    build_tests quick
    tidy_with build/ci/quick
}

test_quick()
{
    run_tests quick
    git rev-parse HEAD > "$quick_passed_at"
}
