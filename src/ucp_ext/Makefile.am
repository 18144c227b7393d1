include $(top_srcdir)/config/common.am

lib_LTLIBRARIES = libucp_ext.la

apidir      = $(includedir)/ucp_ext
api_HEADERS = ucp_ext.h

pkgconfigdir   = $(libdir)/pkgconfig
pkgconfig_DATA = ucx-ucp-ext.pc

# It never unloads, as a CUDA callback may come after the last worker is gone.
libucp_ext_la_LIBADD  = $(top_builddir)/src/common/libcommon.la \
                        -lucp -lucs $(CUDA_LIBS) -ldl
libucp_ext_la_LDFLAGS = $(AM_LDFLAGS) -version-info 0:0:0 -Wl,-z,nodelete \
                        -Wl,--version-script=$(srcdir)/libucp_ext.map
libucp_ext_la_SOURCES = \
	alarm.c alarm.h \
	am.c am.h \
	calls.c \
	channel.h \
	channel_commands.c channel_commands.h \
	channel_gpu.c channel_gpu.h \
	channel_kernel.h \
	channel_keys.c channel_keys.h \
	channel_lifecycle.c channel_lifecycle.h \
	channel_link.c channel_link.h \
	channel_lock.c channel_lock.h \
	channel_post.c \
	channel_rc.c channel_rc.h \
	channel_shared.h \
	channel_slots.c channel_slots.h \
	channel_stuck.c channel_stuck.h \
	channel_watch.c channel_watch.h \
	channel_wire.c channel_wire.h \
	check.h \
	lifecycle.c \
	order.c order.h \
	prefetch.h \
	queues.c queues.h \
	request.c request.h \
	schedule.c schedule.h \
	slab.c slab.h \
	sleep.c sleep.h \
	transfer.c transfer.h \
	ucp_private.h \
	wait.c wait.h \
	waiter.c waiter.h \
	worker.h

BUILT_SOURCES = channel_kernel.fatbin.h
CLEANFILES    = $(BUILT_SOURCES)
EXTRA_DIST    = channel_kernel.cu libucp_ext.map

channel_kernel.fatbin.h: channel_kernel.h ../common/copy_device.h \
	../common/copy_kernel.h

install-exec-hook:
	$(FORGET_LINK_DIR) '$(DESTDIR)$(libdir)/libucp_ext.la'
