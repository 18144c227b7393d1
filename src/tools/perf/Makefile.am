include $(top_srcdir)/config/common.am

SUBDIRS = gpu .

# The way from one directory to another, so that an installation can be moved.
relative = $(shell realpath -ms --relative-to=$(1) $(2))

noinst_LTLIBRARIES = libperf.la
libperf_la_SOURCES = \
	main.c plan.c registry.c registry.h serve.c serve.h settings.c \
	settings.h usage.c \
	check/all_gpus.c check/check.c check/setup.c check/steps.h \
	check/transfers.c check/transports.c check/verdict.c check/verdict.h \
	control/controller.c control/controller.h control/export.c \
	control/group.c control/group.h control/options.h control/report.h \
	control/runner.c control/runner.h control/table.c \
	lib/case.c lib/case.h lib/gpus.c lib/gpus.h lib/module.c lib/module.h \
	lib/names.c lib/names.h lib/parse.c lib/parse.h lib/record.c \
	lib/record.h lib/util.c lib/util.h lib/wire.c lib/wire.h \
	memory/alloc_send_free.c memory/churn.c memory/churn.h \
	memory/host_memory.c memory/launcher.c memory/launcher.h \
	memory/one_process.c memory/peer_frees.c \
	rank/buffer.c rank/buffer.h rank/conn.c rank/conn.h rank/conn_evidence.c \
	rank/conn_memory.c rank/evidence.c rank/evidence.h rank/flow.c \
	rank/flow.h rank/laps.c rank/laps.h rank/rank.c rank/rank.h \
	rank/samples.c rank/samples.h rank/scope.c rank/scope.h \
	scenario/busy_gpu.c scenario/lone_put.c scenario/paged_cache.c \
	scenario/program.c scenario/program.h scenario/sleeper.c \
	scenario/traffic.c \
	stream/beside_kernel.c stream/compute_send.c stream/many_waiting.c \
	stream/ordered_hop.c stream/pair.c stream/pair.h stream/pair_receive.c \
	stream/send_call.c \
	transfer/p2p.c transfer/p2p.h transfer/p2p_ops.c transfer/p2p_setup.c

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
