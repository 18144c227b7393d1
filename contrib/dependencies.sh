# shellcheck shell=bash
# Finds or fetches what the build needs. Sourced by contrib/quickstart and CI.
# Standard output carries results only.

shopt -s inherit_errexit

ucx_series=1.22
cuda_major=13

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
    install_programs gcc g++ make autoconf automake libtoolize:libtool \
        pkg-config pahole:dwarves jq
    pkg-config --exists check || install_packages check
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

ucx_is_usable()
{
    grep -qs "UCT_VERNO_STRING *\"$ucx_series\." "$1/include/uct/api/version.h" &&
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

cuda_is_usable()
{
    [[ -x $1/bin/nvcc && -x $1/bin/bin2c ]] &&
        cuda_has_header "$1" nvtx3/nvToolsExt.h &&
        [[ $("$1/bin/nvcc" --version) =~ release\ ([0-9]+) ]] &&
        ((BASH_REMATCH[1] >= cuda_major))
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

# Prints the prefix of a usable UCX, fetched into the given directory if need be.
provide_ucx()
{
    case ${WITH_UCX-} in
    fetch) ;;
    "")
        first_usable ucx_is_usable "$(prefix_of_program ucx_info)" \
            "$(pkg-config --silence-errors --variable=prefix ucx)" && return
        ;;
    *)
        first_usable ucx_is_usable "$WITH_UCX" && return
        fail "WITH_UCX: no UCX $ucx_series.x with headers and CUDA support in $WITH_UCX"
        ;;
    esac

    fetch_wheels "$1" "libucx-cu$cuda_major==$ucx_series.*"
    echo "$1/libucx"
}

# Likewise for the CUDA toolkit.
provide_cuda()
{
    # The first release of a major version runs on each of its drivers.
    local version="==$cuda_major.0.*"

    case ${WITH_CUDA-} in
    fetch) ;;
    "")
        first_usable cuda_is_usable "$(prefix_of_program nvcc)" \
            "${CUDA_HOME-}" /usr/local/cuda && return
        ;;
    *)
        first_usable cuda_is_usable "$WITH_CUDA" && return
        fail "WITH_CUDA: no CUDA toolkit of version $cuda_major or later, with NVTX headers, in $WITH_CUDA"
        ;;
    esac

    fetch_wheels "$1" nvidia-{cuda-{cccl,crt,nvcc,runtime},nvml-dev,nvtx,nvvm}"$version"
    echo "$1/nvidia/cu$cuda_major"
}
