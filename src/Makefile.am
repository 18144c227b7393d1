SUBDIRS = common uct/cuda_ipc_rc ucp_ext ucp_ext/list tools/perf
