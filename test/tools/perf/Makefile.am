include $(top_srcdir)/config/common.am

AM_CPPFLAGS += -I$(top_srcdir)/test/common

perf_dir = $(top_builddir)/src/tools/perf
LDADD    = $(perf_dir)/libperf.la $(perf_dir)/gpu/libtestkernels.la \
	$(top_builddir)/src/ucp_ext/libucp_ext.la \
	-lucp -luct -lucs $(CUDA_LIBS) -ldl -lm

check_PROGRAMS = test_units faulty_perftest

test_units_SOURCES = test_units.c
test_units_CFLAGS  = $(AM_CFLAGS) $(CHECK_CFLAGS)
test_units_LDADD   = ../../common/libtestcommon.la $(LDADD)

faulty_perftest_SOURCES = faulty_put.c faulty_send.c \
	faulty_setup.c
faulty_perftest_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=ucp_put_nbx \
	-Wl,--wrap=ucp_ext_tag_send_nbx \
	-Wl,--wrap=cuDriverGetVersion -Wl,--wrap=ucp_context_print_info \
	-Wl,--wrap=cuDeviceGetAttribute \
	-Wl,--wrap=perf_runner_run

scripts = test_failures.sh test_runs.sh test_usage.sh \
	test_streams.sh test_programs.sh test_memory.sh \
	test_check.sh test_all_gpus.sh

TESTS      = test_units $(scripts)
EXTRA_DIST = common.sh $(scripts)
