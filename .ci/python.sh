# shellcheck shell=bash disable=SC2034,SC2154 # run and stages.sh share the variables
# shellcheck disable=SC2030,SC2031 # each subshell keeps its exports on purpose
# The stages "python" and "torch".

# distributed-ucxx pins the oldest Dask that pyproject.toml allows. This is the newest.
newest_dask=2026.11.0

# The copy of the requirements marks an environment as whole and up to date.
create_venv()
{
    ! cmp -s .ci/requirements.txt "$venv/requirements.txt" || return 0
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile \
        --only-binary :all: --requirement .ci/requirements.txt
    # NIXL asks for PyTorch with CUDA, and imports without it.
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile \
        --no-deps nixl{,-cu13}=="$nixl_version"
    cp .ci/requirements.txt "$venv"
}

lint_python()
{
    project_files '*.py' '*.pyi' | xargs -0r "$venv/bin/ruff" check --no-cache
    project_files '*.py' '*.pyi' | xargs -0r "$venv/bin/ruff" format --no-cache --diff
}

check_types()
{
    fetch_torch "${torch_versions[-1]}"
    project_files '*.py' '*.pyi' ':!test/*' | PYTHONPATH=$torch_env/${torch_versions[-1]} \
        xargs -0r "$venv/bin/mypy" --cache-dir build/ci/mypy
}

provide_python()
{
    provide_toolchain
    install_programs mpirun:openmpi-bin readelf:binutils
}

build_python()
{
    local pip=("$venv/bin/pip" --quiet --disable-pip-version-check install --no-deps)

    create_venv
    lint_python
    fetch_wheels "$venv/dask-$newest_dask" {dask,distributed}=="$newest_dask"
    fetch_wheels "$venv/ucx-$oldest_ucx" "libucx-cu12==$oldest_ucx.*"
    "${pip[@]}" --force-reinstall "$(contrib/quickstart wheel)"

    rm -rf "$venv/from-git"
    CONFIGURE_ARGUMENTS="--with-cuda=$cuda NVCC_ARCH_FLAGS=-arch=sm_90 CFLAGS=-O0" \
        CFLAGS='-O2 -Werror' "${pip[@]}" --target "$venv/from-git" "git+file://$root"
}

# Of our build, only the emulator takes part.
export_emulator()
{
    contrib/quickstart env > /dev/null
    export LD_LIBRARY_PATH=$root/build/objects/test/emulator/.libs UCX_NET_DEVICES=lo

    # A wheel's UCX asks for its own renamed libcudart, which needs a real driver.
    export LD_PRELOAD=libcudart.so.$newest_cuda
    export UCX_MEM_BISTRO_GRACE_DURATION=0 UCX_WARN_UNUSED_ENV_VARS=n
}

# The stage "test" runs the rest of test/python, with the newest Dask and UCX.
test_python()
(
    # Not in the build step, where the stage "torch" may be fetching PyTorch
    check_types
    export_emulator
    export PATH=$venv/bin:$PATH
    pytest --quiet test/bench test/python/{integration,test_plugin.py}
    PYTHONPATH=$venv/dask-$newest_dask pytest --quiet test/python/integration/test_comm.py
    PYTHONPATH=$venv/ucx-$oldest_ucx pytest --quiet test/python/test_{worker,process_state,random_values}.py
    PYTHONPATH=$venv/from-git pytest --quiet test/python/test_waiter.py
    PYTHONPATH=$venv/from-git python -m ucx_cuda_rc perftest --check
)


# PyTorch is apart from the stage "python", which shows that nothing needs it.
torch_env=${venv%/*}/pytorch

# The oldest that the docs name, and the newest.
torch_versions=(2.11.0 2.16.0)

provide_torch() { provide_python; }

fetch_torch() { PIP_COMPILE=0 fetch_wheels "$torch_env/$1" "torch==$1"; }

# pretend_no_gpu DIRECTORY
# PyTorch's wheel links to 2 GB of NVIDIA's libraries, which a CPU never needs. One
# library takes all their names, and answers each call with cudaErrorNoDevice.
pretend_no_gpu()
{
    local users=("$1"/torch/lib/lib{c10,torch}*.so) folder=$1/nvidia/cu$newest_cuda/lib

    mkdir -p "$folder"
    nm --dynamic --undefined-only "${users[@]}" |
        sed -En 's/^ *U (_*(cu|nccl|nv)\w*).*/int \1(void) { return 100; }/p' | sort -u |
        gcc -shared -fPIC -Wl,--no-as-needed -o "$folder/no-gpu.so" -xc -
    readelf --dynamic "${users[@]}" | grep -oE '\[lib(cu|nccl|nv)[^]]*' | tr -d '[' |
        xargs -I {} ln -sf no-gpu.so "$folder/{}"
}

build_torch()
{
    local version

    python3 -m venv --clear "$torch_env/venv"
    "$torch_env/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile \
        --no-deps "libucx-cu$newest_cuda==$newest_ucx.*"
    "$torch_env/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile \
        --constraint .ci/requirements.txt filelock==4.7.0 fsspec==2026.9.0 jinja2==3.1.6 \
        networkx==3.6.1 numpy==2.4.6 pytest sympy==1.14.0 typing-extensions==4.16.0
    for version in "${torch_versions[@]}"; do
        fetch_torch "$version"
        pretend_no_gpu "$torch_env/$version"
    done
}

test_torch()
(
    # The stage "python" has built the wheel, if it is part of this run.
    [[ -f $logs/python.built ]] || contrib/quickstart wheel
    "$torch_env/venv/bin/pip" --quiet --disable-pip-version-check install --no-deps \
        --force-reinstall build/wheel/dist/*.whl
    export_emulator

    # The emulator's runtime would show PyTorch a GPU that cannot run its kernels.
    unset LD_PRELOAD
    for version in "${torch_versions[@]}"; do
        PYTHONPATH=$torch_env/$version "$torch_env/venv/bin/pytest" --quiet test/torch
    done
)
