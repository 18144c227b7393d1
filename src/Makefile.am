SUBDIRS = common uct/cuda_ipc_rc ucp_ext python tools/perf
