include $(top_srcdir)/config/common.am

AM_CFLAGS  += $(CHECK_CFLAGS)
AM_LDFLAGS += -no-install
LDADD       = ../common/libtestcommon.la $(top_builddir)/src/tools/perf/gpu/libtestkernels.la \
              $(CUDA_LIBS)

check_PROGRAMS     = conformance ucm_hooks
dist_check_SCRIPTS = stock_perftest.sh
TESTS              = $(check_PROGRAMS) $(dist_check_SCRIPTS)

conformance_SOURCES = \
	conformance.c conformance.h \
	sharing.c sharing.h \
	test_capture.c \
	test_context.c \
	test_control.c \
	test_ipc.c \
	test_kernel.c \
	test_memory.c \
	test_sharing.c \
	test_stall.c \
	test_stream.c \
	test_strict_sharing.c

ucm_hooks_LDADD = $(LDADD) -lucp -lucm -lucs

# The suite loads the copy kernel by itself, without the transport.
vpath %.cu $(top_srcdir)/src/common
copy_kernel.fatbin.h: $(top_srcdir)/src/common/copy_kernel.h

BUILT_SOURCES = copy_kernel.fatbin.h
CLEANFILES    = copy_kernel.fatbin.h
