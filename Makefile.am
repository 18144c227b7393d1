ACLOCAL_AMFLAGS = -I m4

# This directory comes first, as every test needs the GPU probe.
SUBDIRS = . src man test/emulator
if HAVE_CHECK
SUBDIRS += test/common test/conformance test/uct test/ucp_ext test/tools/perf
endif
SUBDIRS += test/fuzz test/compat examples

noinst_PROGRAMS           = config/gpu_probe
config_gpu_probe_CPPFLAGS = -I$(top_srcdir)/src $(CUDA_CPPFLAGS)
config_gpu_probe_CFLAGS   = $(WARNING_FLAGS)
config_gpu_probe_LDADD    = $(CUDA_LIBS)

EXTRA_DIST = \
	LICENSE \
	MANIFEST.in \
	README.md \
	autogen.sh \
	bindings \
	config/log-driver \
	contrib/bench \
	contrib/clients \
	contrib/conda \
	contrib/dependencies.sh \
	contrib/quickstart \
	docs \
	pyproject.toml \
	setup.py \
	test/bench \
	test/install/test_install.sh \
	test/python \
	test/torch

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

dist-hook:
	chmod -R u+w $(distdir)
	find $(distdir) \( -name __pycache__ -o -name '*.egg-info' \) \
		-prune -exec rm -r {} +

distclean-local:
	rm -rf link
