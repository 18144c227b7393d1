include $(top_srcdir)/config/common.am

AM_CPPFLAGS += -I$(top_srcdir)/test/common \
               -DNVTX_SPY_LIBRARY='".libs/libnvtx_spy.so"'
AM_CFLAGS   += $(CHECK_CFLAGS)
AM_LDFLAGS  += -no-install -export-dynamic
LDADD        = libextfixture.la ../common/libtestucx.la \
               ../common/libtestcommon.la $(top_builddir)/src/tools/perf/gpu/libtestkernels.la \
               $(top_builddir)/src/ucp_ext/libucp_ext.la -lucp -lucs \
               $(CUDA_LIBS)

check_LTLIBRARIES = libextfixture.la libnvtx_spy.la

libextfixture_la_SOURCES = \
	ext_buffer.c ext_buffer.h \
	ext_fixture.c ext_fixture.h \
	ext_stream.c ext_stream.h

# The -rpath makes libtool build a shared library. It is never installed.
libnvtx_spy_la_SOURCES = nvtx_spy.c nvtx_spy.h
libnvtx_spy_la_LDFLAGS = -rpath $(abs_builddir) -avoid-version

check_PROGRAMS = \
	test_slab \
	test_waiter \
	test_transfer \
	test_calls \
	test_order \
	test_lifetime \
	test_progress \
	test_channel \
	test_soak

test_transfer_SOURCES = test_transfer.c cases.h case_nvtx.c
test_calls_SOURCES    = test_calls.c cases.h case_am.c case_refusals.c \
                        case_streams.c
test_progress_SOURCES = test_progress.c cases.h case_threads.c
test_channel_SOURCES  = test_channel.c channel_data.c channel_deadlocks.c \
                        channel_failures.c channel_memory.c \
                        channel_scenarios.h team.c team.h
test_soak_SOURCES     = test_soak.c team.c team.h

TESTS = $(check_PROGRAMS)
