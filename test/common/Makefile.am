include $(top_srcdir)/config/common.am

# The installed benchmark uses the kernels too, so they do without Check.
noinst_LTLIBRARIES = libtestkernels.la
if HAVE_CHECK
noinst_LTLIBRARIES += libtestcommon.la libtestucx.la
endif

libtestkernels_la_SOURCES        = test_alloc.c test_alloc.h \
                                   test_kernels.h test_kernels_launch.c \
                                   test_pattern.h
nodist_libtestkernels_la_SOURCES = test_kernels.fatbin.h

libtestcommon_la_SOURCES = test_common.h test_cuda.c test_peer.c test_runner.c
libtestcommon_la_CFLAGS  = $(AM_CFLAGS) $(CHECK_CFLAGS)
libtestcommon_la_LIBADD  = $(CHECK_LIBS) -ldl

libtestucx_la_SOURCES = test_ucp.c test_ucp.h test_ucx.c test_ucx.h
libtestucx_la_CFLAGS  = $(AM_CFLAGS) $(CHECK_CFLAGS)

test_kernels.fatbin.h: test_pattern.h

BUILT_SOURCES = test_kernels.fatbin.h
CLEANFILES    = test_kernels.fatbin.h
EXTRA_DIST    = test_kernels.cu
