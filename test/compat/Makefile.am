include $(top_srcdir)/config/common.am

release = 9ca83f4

# The release's headers stand in for src/, so that today's cannot be found.
BASE_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/$(release)/include \
                $(UCX_CPPFLAGS) $(CUDA_CPPFLAGS)

AM_LDFLAGS += -no-install
LDADD       = $(top_builddir)/src/ucp_ext/libucp_ext.la -lucp -lucs $(CUDA_LIBS)

check_PROGRAMS = jacobi send_after_gpu_work read_counters

jacobi_SOURCES              = 9ca83f4/examples/jacobi.c
send_after_gpu_work_SOURCES = 9ca83f4/examples/send_after_gpu_work.c
read_counters_LDADD         = -lucp -lucs $(CUDA_LIBS) -ldl

vpath jacobi_kernel.cu $(srcdir)/$(release)/examples
$(jacobi_OBJECTS): jacobi_kernel.fatbin.h

AM_TESTS_ENVIRONMENT = export NM='$(NM)' OBJDUMP='$(OBJDUMP)' \
	RELEASE='$(srcdir)/$(release)';

TESTS      = test_benchmark.sh test_counters.sh test_examples.sh \
             test_results.sh test_settings.sh test_symbols.sh
EXTRA_DIST = $(TESTS) common.sh $(release)/examples/jacobi_kernel.cu \
             $(release)/include $(release)/lists $(release)/results
CLEANFILES = jacobi_kernel.fatbin.h
