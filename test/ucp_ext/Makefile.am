include $(top_srcdir)/config/common.am

AM_CPPFLAGS += -I$(top_srcdir)/test/common -I$(srcdir)/common \
               -DNVTX_SPY_LIBRARY='".libs/libnvtx_spy.so"'
AM_CFLAGS   += $(CHECK_CFLAGS)
AM_LDFLAGS  += -no-install -export-dynamic
LDADD        = libextfixture.la ../common/libtestucx.la \
               ../common/libtestcommon.la $(top_builddir)/src/tools/perf/gpu/libtestkernels.la \
               $(top_builddir)/src/ucp_ext/libucp_ext.la -lucp -lucs \
               $(CUDA_LIBS)

check_LTLIBRARIES = libextfixture.la libnvtx_spy.la libucp-partial.la \
                    libucp-renamed.la

libextfixture_la_SOURCES = \
	common/ext_buffer.c common/ext_buffer.h \
	common/ext_fixture.c common/ext_fixture.h \
	common/ext_stream.c common/ext_stream.h

# The -rpath makes libtool build a shared library. It is never installed.
libnvtx_spy_la_SOURCES = common/nvtx_spy.c common/nvtx_spy.h
libnvtx_spy_la_LDFLAGS = -rpath $(abs_builddir) -avoid-version

libucp_partial_la_SOURCES = base/other_ucp.c
libucp_partial_la_LDFLAGS = $(libnvtx_spy_la_LDFLAGS)
libucp_renamed_la_SOURCES = base/other_ucp.c
libucp_renamed_la_LDFLAGS = $(libnvtx_spy_la_LDFLAGS) $(UCX_LDFLAGS) \
	-Wl,--no-as-needed,-lucp

check_PROGRAMS = \
	channel/test_channel \
	channel/test_soak \
	collective/test_failures \
	collective/test_results \
	list/test_probes \
	list/test_processes \
	list/test_workers \
	request/test_calls \
	request/test_lifetime \
	request/test_order \
	request/test_progress \
	request/test_transfer \
	waiter/test_waiter \
	base/test_slab \
	base/test_ucx

request_test_transfer_SOURCES = request/test_transfer.c request/cases.h \
	request/case_nvtx.c
request_test_calls_SOURCES    = request/test_calls.c request/case_am.c \
	request/case_refusals.c request/case_streams.c
request_test_progress_SOURCES = request/test_progress.c request/case_threads.c
channel_test_channel_SOURCES  = channel/test_channel.c channel/channel_data.c \
	channel/channel_deadlocks.c channel/channel_failures.c \
	channel/channel_memory.c channel/channel_scenarios.h channel/team.c
channel_test_soak_SOURCES     = channel/test_soak.c channel/team.c channel/team.h
list_test_processes_SOURCES   = list/test_processes.c list/side.c list/side.h
list_test_probes_SOURCES      = list/test_probes.c list/side.c
list_test_workers_SOURCES     = list/test_workers.c list/side.c

collective_test_failures_SOURCES = collective/test_failures.c collective/job.c \
	collective/job.h
collective_test_results_SOURCES  = collective/test_results.c collective/job.c

base_test_ucx_LDADD = ../common/libtestcommon.la \
	$(top_builddir)/src/ucp_ext/libucp_ext.la $(CUDA_LIBS)

TESTS = $(check_PROGRAMS)
