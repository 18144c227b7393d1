include $(top_srcdir)/config/common.am

SUBDIRS = gpu .

# The way from one directory to another, so that an installation can be moved.
relative = $(shell realpath -ms --relative-to=$(1) $(2))

noinst_LTLIBRARIES = libperf.la
libperf_la_SOURCES = \
	alloc_send_free.c beside_kernel.c buffer.c buffer.h busy_gpu.c case.c \
	case.h check.c check_all_gpus.c check_setup.c check_steps.h \
	check_transfers.c check_transports.c churn.c churn.h compute_send.c \
	conn.c conn.h conn_evidence.c conn_memory.c controller.c controller.h \
	evidence.c evidence.h export.c flow.c flow.h gpus.c gpus.h group.c \
	group.h host_memory.c laps.c laps.h launcher.c launcher.h lone_put.c \
	main.c many_waiting.c module.c module.h names.c names.h one_process.c \
	options.h ordered_hop.c p2p.c p2p.h p2p_ops.c p2p_setup.c paged_cache.c \
	pair.c pair.h pair_receive.c parse.c parse.h peer_frees.c plan.c \
	program.c program.h rank.c rank.h record.c record.h registry.c \
	registry.h report.h runner.c runner.h samples.c samples.h scope.c \
	scope.h send_call.c serve.c serve.h settings.c settings.h sleeper.c \
	table.c traffic.c usage.c util.c util.h verdict.c verdict.h wire.c \
	wire.h

LDADD = libperf.la gpu/libtestkernels.la \
	$(top_builddir)/src/ucp_ext/libucp_ext.la \
	-lucp -luct -lucs $(CUDA_LIBS) -ldl -lm

pkglibexec_PROGRAMS       = ucx_cuda_perftest
ucx_cuda_perftest_SOURCES =
ucx_cuda_perftest_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,-rpath,'$$ORIGIN/$(call relative,$(pkglibexecdir),$(libdir))'

bin_PROGRAMS                    = start/ucx_cuda_perftest
start_ucx_cuda_perftest_SOURCES = start/start.c
start_ucx_cuda_perftest_LDADD   = -ldl

# Another prefix changes the Makefile, and must change the program too.
start_ucx_cuda_perftest_CPPFLAGS = $(AM_CPPFLAGS) \
	-DPERF_BENCHMARK_PATH='"$(call relative,$(bindir),$(pkglibexecdir))/ucx_cuda_perftest"'
$(start_ucx_cuda_perftest_OBJECTS): Makefile

dist_man1_MANS = ../../../man/ucx_cuda_perftest.1
