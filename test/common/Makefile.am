include $(top_srcdir)/config/common.am

noinst_LTLIBRARIES = libtestcommon.la libtestucx.la

libtestcommon_la_SOURCES = test_common.h test_container.c test_cuda.c test_peer.c \
                           test_runner.c
libtestcommon_la_CFLAGS  = $(AM_CFLAGS) $(CHECK_CFLAGS)
libtestcommon_la_LIBADD  = $(CHECK_LIBS) -ldl

libtestucx_la_SOURCES = test_ucp.c test_ucp.h test_ucx.c test_ucx.h
libtestucx_la_CFLAGS  = $(AM_CFLAGS) $(CHECK_CFLAGS)

EXTRA_DIST = perftest_pair.sh
