include $(top_srcdir)/config/common.am

AM_LDFLAGS += -no-install
LDADD       = ../src/ucp_ext/libucp_ext.la -lucp -lucs $(CUDA_LIBS)

AM_TESTS_ENVIRONMENT = export UCX_TLS=sm,cuda_copy,cuda_rc;

# An example has no time limit of its own.
AM_LOG_FLAGS = timeout 60

check_PROGRAMS = send_after_gpu_work send_list jacobi
TESTS          = send_after_gpu_work send_list jacobi.sh
EXTRA_DIST     = data_feed.py jacobi.sh jacobi_kernel.cu kv_handover.py \
                 torchrun_job.py weight_sync.py
CLEANFILES     = jacobi_kernel.fatbin.h

$(jacobi_OBJECTS): jacobi_kernel.fatbin.h
