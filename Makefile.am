ACLOCAL_AMFLAGS = -I m4

# This directory comes first, as every test needs the GPU probe.
SUBDIRS = . src/common src/uct/cuda_ipc_rc src/ucp_ext src/tools/perf man \
	test/emulator
if HAVE_CHECK
SUBDIRS += test/common test/conformance test/uct test/ucp_ext test/tools/perf
endif
SUBDIRS += test/fuzz examples

noinst_PROGRAMS           = config/gpu_probe
config_gpu_probe_CPPFLAGS = -I$(top_srcdir)/src $(CUDA_CPPFLAGS)
config_gpu_probe_CFLAGS   = $(WARNING_FLAGS)
config_gpu_probe_LDADD    = $(CUDA_LIBS)

EXTRA_DIST = \
	LICENSE \
	README.md \
	autogen.sh \
	config/log-driver \
	contrib/clients/client_common.py \
	contrib/clients/mpi_exchange.py \
	contrib/clients/nixl_blocks.py \
	contrib/clients/ucxx_send_recv.py \
	contrib/conda/build.sh \
	contrib/conda/recipe.yaml \
	contrib/conda/variants.yaml \
	contrib/dependencies.sh \
	contrib/plots/plot_common.py \
	contrib/plots/plot_perftest.py \
	contrib/plots/stock_plan.py \
	contrib/plots/stock_report.py \
	contrib/plots/stock_run.py \
	contrib/plots/stock_table.py \
	contrib/plots/test_stock_table.py \
	contrib/plots/test_plot_perftest.py \
	contrib/python/benchmark/array_operations.py \
	contrib/python/benchmark/array_plot.py \
	contrib/python/benchmark/array_runs.py \
	contrib/python/benchmark/dask_arrays.py \
	contrib/python/pyproject.toml \
	contrib/python/src/ucx_cuda_rc/__init__.py \
	contrib/python/src/ucx_cuda_rc/comm.py \
	contrib/python/src/ucx_cuda_rc/driver.py \
	contrib/python/src/ucx_cuda_rc/frames.py \
	contrib/python/src/ucx_cuda_rc/handles.py \
	contrib/python/src/ucx_cuda_rc/libraries.py \
	contrib/python/src/ucx_cuda_rc/plugin.py \
	contrib/python/src/ucx_cuda_rc/py.typed \
	contrib/python/src/ucx_cuda_rc/waiter.py \
	contrib/python/tests/conftest.py \
	contrib/python/tests/gates.py \
	contrib/python/tests/test_comm.py \
	contrib/python/tests/test_gpu.py \
	contrib/python/tests/test_plugin.py \
	contrib/python/tests/test_waiter.py \
	contrib/quickstart \
	docs \
	test/install/test_install.sh

AM_DISTCHECK_CONFIGURE_FLAGS = \
	--with-ucx='$(UCX_PREFIX)' \
	--with-cuda='$(CUDA_PREFIX)' \
	--enable-asan=$(enable_asan) \
	--enable-tsan=$(enable_tsan) \
	CC='$(CC)' \
	CXX='$(CXX)' \
	NVCCFLAGS='$(NVCCFLAGS)' \
	NVCC_ARCH_FLAGS='$(NVCC_ARCH_FLAGS)' \
	PKG_CONFIG_PATH='$(PKG_CONFIG_PATH)'

if !HAVE_CHECK
check-local:
	@echo 'The tests need Check 0.15 or later. Install the package "check"' \
		'and run configure again.' >&2; exit 1
endif

distclean-local:
	rm -rf link
