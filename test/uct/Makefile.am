include $(top_srcdir)/config/common.am

AM_CPPFLAGS += -I$(top_srcdir)/test/common -I$(srcdir)/common
AM_CFLAGS   += $(CHECK_CFLAGS)
AM_LDFLAGS  += -no-install -export-dynamic
LDADD        = librcfixture.la ../common/libtestucx.la \
               ../common/libtestcommon.la \
               $(top_builddir)/src/tools/perf/gpu/libtestkernels.la \
               -lucp -luct -lucs $(CUDA_LIBS)

check_LTLIBRARIES = librcfixture.la abi/libucp.la abi/libother_uct.la \
	abi/liblist_components.la

librcfixture_la_SOURCES = \
	common/rc_fixture.c common/rc_fixture.h \
	common/rc_job.c common/rc_job.h \
	common/rc_node.c common/rc_node.h \
	common/rc_owner.c common/rc_owner.h \
	common/stand_in_nic.c common/stand_in_nic.h

# Those that take longest come first, as they run side by side.
suites = \
	am/test_kills \
	am/test_lanes \
	am/test_queues \
	base/test_processes \
	base/test_slow_paths \
	base/test_trace \
	iface/test_beside_stock \
	iface/test_direct \
	iface/test_lists \
	iface/test_order \
	iface/test_over_ucp \
	iface/test_unreachable \
	iface/test_wakeup \
	import/test_frees \
	import/test_kill \
	import/test_mapping \
	import/test_reclaim \
	import/test_remap \
	import/test_reuse \
	import/test_soak \
	cuda/test_devices \
	cuda/test_failing_calls \
	cuda/test_faults \
	staging/test_staged_messages \
	staging/test_stager \
	export/test_allocators \
	export/test_secrets \
	copy/test_burst \
	copy/test_copy \
	copy/test_detour \
	copy/test_host_memory \
	copy/test_path_policy \
	loader/test_yield \
	md/test_bad_input \
	md/test_restart \
	abi/test_module

# For check_loading.sh. The -rpath makes libtool build a shared library, which is
# never installed.
abi_libucp_la_SOURCES = abi/other_ucp.c
abi_libucp_la_LDFLAGS = $(UCX_LDFLAGS) -rpath $(abs_builddir) \
	-Wl,--no-as-needed,-luct

abi_libother_uct_la_SOURCES = abi/other_uct.c
abi_libother_uct_la_LDFLAGS = -rpath $(abs_builddir)

abi_liblist_components_la_SOURCES  = abi/list_components.c
abi_liblist_components_la_CPPFLAGS = $(AM_CPPFLAGS)
abi_liblist_components_la_LIBADD   = -luct
abi_liblist_components_la_LDFLAGS  = $(UCX_LDFLAGS) -rpath $(abs_builddir)

loader_print_settings_LDADD = -lucp -luct -lucs
abi_open_libraries_LDADD    = -ldl
abi_list_components_LDADD   = -luct -lucs

check_PROGRAMS     = $(suites) am/bench_idle import/bench_import \
                     abi/list_components \
                     abi/open_libraries loader/print_settings
dist_check_SCRIPTS = abi/check_layouts.sh abi/check_loading.sh \
                     abi/stock_programs.sh am/stock_perftest.sh \
                     loader/check_modes.sh
TESTS              = $(suites) $(dist_check_SCRIPTS)

check_DATA = private_layouts.o
EXTRA_DIST = abi/private_layouts.c

private_layouts.o: abi/private_layouts.c \
	$(top_srcdir)/src/uct/cuda_ipc_rc/abi/uct_private.h
	$(AM_V_CC)$(CC) $(AM_CPPFLAGS) -g -fno-eliminate-unused-debug-types \
		-c -o $@ $<
