include $(top_srcdir)/config/common.am

SUBDIRS = gpu .

# The way from one directory to another, so that an installation can be moved.
relative = $(shell realpath -ms --relative-to=$(1) $(2))

noinst_LTLIBRARIES = libperf.la
libperf_la_SOURCES = \
	beside_kernel.c compute_send.c many_waiting.c send_call.c stream_tests.h \
	ordered_hop.c \
	busy_gpu.c lone_put.c paged_cache.c sleeper.c traffic.c \
	alloc_send_free.c host_memory.c one_process.c peer_frees.c memory_tests.h \
	allocator.c allocator.h \
	buffer.c buffer.h \
	check.c check_all_gpus.c check_setup.c check_steps.h \
	check_transfers.c check_transports.c \
	churn.c churn.h \
	conn.c conn.h \
	device.c device.h \
	evidence.c evidence.h \
	export.c report.h table.c \
	flow.c flow.h \
	gpus.c gpus.h \
	group.c group.h \
	launcher.c launcher.h \
	main.c \
	module.c module.h \
	names.c names.h \
	options.c options.h plan.c plan.h usage.c \
	p2p.c p2p.h p2p_ops.c p2p_setup.c \
	pair.c pair.h pair_receive.c \
	parse.c parse.h \
	probe.c probe.h \
	program.c program.h \
	rank.c rank.h \
	record.c record.h \
	registry.c registry.h \
	runner.c runner.h \
	samples.c samples.h \
	util.c util.h \
	verdict.c verdict.h \
	wire.c wire.h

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
