include $(top_srcdir)/config/common.am

# The allocators and kernels of the benchmark, which the test suite uses too.
noinst_LTLIBRARIES               = libtestkernels.la
libtestkernels_la_SOURCES        = test_alloc.c test_alloc.h \
                                   test_kernels.h test_kernels_launch.c \
                                   test_pattern.h
nodist_libtestkernels_la_SOURCES = test_kernels.fatbin.h

test_kernels.fatbin.h: test_pattern.h

BUILT_SOURCES = test_kernels.fatbin.h
CLEANFILES    = test_kernels.fatbin.h
EXTRA_DIST    = test_kernels.cu
