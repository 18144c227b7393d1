include $(top_srcdir)/config/common.am

AM_CPPFLAGS += -I$(top_srcdir)/test/common -I$(srcdir)
AM_CFLAGS   += $(CHECK_CFLAGS)
AM_LDFLAGS  += -no-install -export-dynamic
LDADD        = librcfixture.la ../common/libtestucx.la \
               ../common/libtestcommon.la $(top_builddir)/src/tools/perf/gpu/libtestkernels.la \
               -luct -lucs $(CUDA_LIBS)

check_LTLIBRARIES = librcfixture.la other_ucp/libucp.la \
	list_components_plugin/liblist_components.la

librcfixture_la_SOURCES = \
	rc_fixture.c rc_fixture.h \
	rc_node.c rc_node.h \
	rc_owner.c rc_owner.h

# The -rpath makes libtool build a shared library. It is never installed.
other_ucp_libucp_la_SOURCES = other_ucp.c
other_ucp_libucp_la_LDFLAGS = $(UCX_LDFLAGS) -rpath $(abs_builddir) \
	-Wl,--no-as-needed,-luct

list_components_plugin_liblist_components_la_SOURCES  = list_components.c
list_components_plugin_liblist_components_la_CPPFLAGS = $(AM_CPPFLAGS)
list_components_plugin_liblist_components_la_LIBADD   = -luct
list_components_plugin_liblist_components_la_LDFLAGS  = $(UCX_LDFLAGS) \
	-rpath $(abs_builddir)

# Those that take longest first, as they run side by side.
suites = \
	test_processes \
	test_beside_stock \
	test_secrets \
	test_module \
	test_copy \
	test_detour \
	test_choice \
	test_burst \
	test_order \
	test_wakeup \
	test_mapping \
	test_reuse \
	test_host_memory \
	test_lists \
	test_slow_paths \
	test_allocators \
	test_reclaim \
	test_devices \
	test_over_ucp \
	test_stager \
	test_staged_messages \
	test_failing_calls \
	test_kill \
	test_faults \
	test_restart \
	test_bad_input \
	test_unreachable

test_beside_stock_SOURCES = test_beside_stock.c stand_in_nic.c stand_in_nic.h

test_beside_stock_LDADD    = $(LDADD) -lucp
test_reuse_LDADD           = $(LDADD) -lucp
test_host_memory_LDADD     = $(LDADD) -lucp
test_over_ucp_LDADD        = $(LDADD) -lucp
test_staged_messages_LDADD = $(LDADD) -lucp
test_kill_LDADD            = $(LDADD) -lucp
test_faults_LDADD          = $(LDADD) -lucp
test_unreachable_LDADD     = $(LDADD) -lucp

# For check_loading.sh
module_dir                     = $(abs_top_builddir)/src/uct/cuda_ipc_rc/.libs
open_libraries_LDADD           = -ldl
list_components_LDADD          = -luct -lucs
list_components_linked_SOURCES = list_components.c
list_components_linked_LDADD   = -luct -lucs
list_components_linked_LDFLAGS = $(AM_LDFLAGS) -Wl,-rpath,$(module_dir) \
	-Wl,--push-state,--no-as-needed,$(module_dir)/libuct_cudarc.so,--pop-state \
	-Wl,-rpath-link,$(abs_top_builddir)/test/emulator/.libs

check_PROGRAMS     = $(suites) bench_import list_components \
                     list_components_linked open_libraries
dist_check_SCRIPTS = check_layouts.sh check_loading.sh stock_programs.sh
TESTS              = $(suites) $(dist_check_SCRIPTS)

check_DATA = private_layouts.o
EXTRA_DIST = private_layouts.c

private_layouts.o: private_layouts.c $(top_srcdir)/src/uct/cuda_ipc_rc/abi/uct_private.h
	$(AM_V_CC)$(CC) $(AM_CPPFLAGS) -g -fno-eliminate-unused-debug-types \
		-c -o $@ $<
