# shellcheck shell=bash
# Finds or fetches what the build needs. Sourced by contrib/quickstart and CI.
# Standard output carries results only.

shopt -s inherit_errexit

oldest_ucx=1.19
newest_ucx=1.22
oldest_cuda=12.4
newest_cuda=13

say()
{
    echo "${0##*/}: $*" >&2
}

fail()
{
    say "$@"
    exit 1
}

have()
{
    command -v "$1" > /dev/null
}

versions_ascend()
{
    printf '%s\n' "$@" | sort -C -V
}

# install_packages PACKAGE...
install_packages()
{
    local as_root=(env DEBIAN_FRONTEND=noninteractive)

    (($# > 0)) || return 0
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    if ! have apt-get || ! have "${as_root[0]}"; then
        fail "install these packages (Debian's names), then run this again: $*"
    fi

    say "installing system packages: $*"
    "${as_root[@]}" apt-get -qq update >&2 &&
        "${as_root[@]}" apt-get -qq install --no-install-recommends "$@" >&2 &&
        return
    fail "apt-get failed; install these packages, then run this again: $*"
}

# install_programs PROGRAM[:PACKAGE]...
install_programs()
{
    local entry missing=()

    for entry; do
        have "${entry%:*}" || missing+=("${entry#*:}")
    done
    install_packages "${missing[@]}"
}

install_build_packages()
{
    install_programs gcc g++ make autoconf automake libtoolize:libtool pkg-config
}

python_include_directory()
{
    python3 -c 'import sysconfig; print(sysconfig.get_path("include"))'
}

install_test_packages()
{
    install_programs pkg-config pahole:dwarves jq python3
    pkg-config --exists check || install_packages check
    python3 -c 'import ensurepip' &> /dev/null || install_packages python3-venv
    [[ -f $(python_include_directory)/Python.h ]] || install_packages python3-dev
}

# Debian packs Clang's runtimes apart, under the compiler's major version.
install_libfuzzer()
{
    local version

    install_programs clang
    version=$(clang -dumpversion)
    compgen -G "$(clang -print-runtime-dir)/libclang_rt.fuzzer*.a" > /dev/null ||
        install_packages "libclang-rt-${version%%.*}-dev"
}

# fetch_wheels DIRECTORY REQUIREMENT...
fetch_wheels()
{
    local directory=$1

    shift
    [[ ! -d $directory ]] || return 0
    python3 -m pip --version &> /dev/null || install_packages python3-pip

    say "fetching $* into $directory"
    # Renamed when whole, so that an interrupted download is not taken for one.
    rm -rf "$directory.partial"
    PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet \
        --disable-pip-version-check --no-deps --only-binary :all: \
        --target "$directory.partial" "$@" >&2 ||
        fail "pip could not fetch $*"
    mv "$directory.partial" "$directory"
}

# fetch_conda DIRECTORY SPECIFICATION...
fetch_conda()
{
    local directory=$1

    shift
    # An environment cannot be renamed, so a file marks it as whole and up to date.
    ! grep -qsxF "$*" "$directory/.fetched" || return 0
    have micromamba || fail "install micromamba, which fetches $*"

    say "fetching $* into $directory"
    rm -rf "$directory"
    micromamba create --yes --quiet --prefix "$directory" --override-channels \
        --channel conda-forge "$@" >&2 || fail "micromamba could not fetch $*"
    echo "$*" > "$directory/.fetched"
}

# Prints the directory above the bin/ that a program on PATH really lives in.
prefix_of_program()
{
    local program

    program=$(command -v "$1") || return 0
    program=$(readlink -f "$program")
    echo "${program%/*/*}"
}

# Prints where a UCX keeps its libraries; fails if it lacks CUDA support.
ucx_libdir_of()
{
    local directory

    for directory in "$1"/{lib,lib64,"lib/$(gcc -print-multiarch)"}; do
        if [[ -e $directory/ucx/libuct_cuda.so.0 ]]; then
            echo "$directory"
            return
        fi
    done
    return 1
}

ucx_series_of()
{
    sed -En 's/^#define UCT_VERNO_STRING *"([0-9]+\.[0-9]+).*/\1/p' \
        "$1/include/uct/api/version.h" 2> /dev/null
}

ucx_series_is_supported()
{
    [[ $1 =~ ^[0-9]+\.[0-9]+$ ]] &&
        versions_ascend "$oldest_ucx" "$1" "$newest_ucx"
}

ucx_is_usable()
{
    ucx_series_is_supported "$(ucx_series_of "$1")" &&
        ucx_libdir_of "$1" > /dev/null
}

# A conda prefix has the headers under targets/ only.
cuda_has_header()
{
    local directory

    for directory in "$1"/include "$1"/targets/*/include; do
        [[ ! -f $directory/$2 ]] || return 0
    done
    return 1
}

cuda_version_of()
{
    "$1/bin/nvcc" --version | sed -En 's/.*release ([0-9]+\.[0-9]+).*/\1/p'
}

cuda_major_of()
{
    cuda_version_of "$1" | cut -d . -f 1
}

cuda_is_usable()
{
    [[ -x $1/bin/nvcc && -x $1/bin/bin2c ]] &&
        cuda_has_header "$1" nvtx3/nvToolsExt.h &&
        versions_ascend "$oldest_cuda" "$(cuda_version_of "$1")"
}

# first_usable TEST DIRECTORY...
first_usable()
{
    local test=$1 directory

    shift
    for directory; do
        if [[ -n $directory ]] && "$test" "$directory"; then
            (cd "$directory" && pwd -P)
            return
        fi
    done
    return 1
}

# provide_ucx DIRECTORY TOOLKIT
# Prints the prefix of a usable UCX, fetched below the directory if need be.
provide_ucx()
{
    local series=$newest_ucx major

    case ${WITH_UCX-} in
    fetch) ;;
    fetch:*)
        series=${WITH_UCX#*:}
        ucx_series_is_supported "$series" ||
            fail "WITH_UCX: '$series' is not a series from $oldest_ucx to $newest_ucx"
        ;;
    "")
        first_usable ucx_is_usable "$(prefix_of_program ucx_info)" \
            "$(pkg-config --silence-errors --variable=prefix ucx)" && return
        ;;
    *)
        first_usable ucx_is_usable "$WITH_UCX" && return
        fail "WITH_UCX: no UCX $oldest_ucx to $newest_ucx with headers and CUDA support in $WITH_UCX"
        ;;
    esac

    major=$(cuda_major_of "$2")
    ((major <= newest_cuda)) || major=$newest_cuda
    fetch_wheels "$1/$series-cu$major" "libucx-cu$major==$series.*"
    echo "$1/$series-cu$major/libucx"
}

# provide_cuda DIRECTORY
# Likewise for the CUDA toolkit. It fetches the first usable release of a major
# version, which runs on the most drivers.
provide_cuda()
{
    case ${WITH_CUDA-} in
    fetch | "fetch:$newest_cuda") ;;
    fetch:12)
        # The wheels of CUDA 12 have no nvcc.
        fetch_conda "$1/12" "cuda-version=$oldest_cuda" cuda-{cudart,nvtx}-dev \
            cuda-nvcc-tools "cuda-nvcc-dev_linux-$(uname -m | sed s/x86_64/64/)"
        echo "$1/12"
        return
        ;;
    fetch:*) fail "WITH_CUDA: only CUDA 12 and $newest_cuda can be fetched" ;;
    "")
        first_usable cuda_is_usable "$(prefix_of_program nvcc)" \
            "${CUDA_HOME-}" /usr/local/cuda && return
        ;;
    *)
        first_usable cuda_is_usable "$WITH_CUDA" && return
        fail "WITH_CUDA: no CUDA toolkit of version $oldest_cuda or later, with NVTX headers, in $WITH_CUDA"
        ;;
    esac

    fetch_wheels "$1/$newest_cuda" \
        nvidia-{cuda-{cccl,crt,nvcc,runtime},nvml-dev,nvtx,nvvm}"==$newest_cuda.0.*"
    echo "$1/$newest_cuda/nvidia/cu$newest_cuda"
}
