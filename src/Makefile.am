SUBDIRS = common uct/cuda_ipc_rc ucp_ext tools/perf
