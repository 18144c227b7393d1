ACLOCAL_AMFLAGS = -I m4

SUBDIRS = \
	src/common \
	src/uct/cuda_ipc_rc \
	test/emulator \
	test/common \
	test/conformance \
	test/uct \
	test/perf

EXTRA_DIST = autogen.sh LICENSE README.md
