include $(top_srcdir)/config/common.am

lib_LTLIBRARIES = libucp_ext.la

apidir      = $(includedir)/ucp_ext
api_HEADERS = ucp_ext.h ucp_ext_coll.h ucp_ext_list.h

pkgconfigdir   = $(libdir)/pkgconfig
pkgconfig_DATA = ucx-ucp-ext.pc

# It never unloads, as a CUDA callback may come after the last worker is gone.
libucp_ext_la_LIBADD  = $(top_builddir)/src/common/libcommon.la \
                        $(top_builddir)/src/common/liblibraries.la
libucp_ext_la_LDFLAGS = $(AM_LDFLAGS) -version-info 0:0:0 -Wl,-z,nodelete \
                        -Wl,-z,defs -Wl,--version-script=$(srcdir)/libucp_ext.map
libucp_ext_la_SOURCES = \
	base/check.h \
	base/driver.c \
	base/log.c base/log.h \
	base/module.c base/module.h \
	base/prefetch.h \
	base/slab.c base/slab.h \
	base/ucp_private.h \
	base/ucx.c base/ucx.h \
	channel/channel.h \
	channel/channel_kernel.h \
	channel/commands.c channel/commands.h \
	channel/gpu.c channel/gpu.h \
	channel/keys.c channel/keys.h \
	channel/lifecycle.c channel/lifecycle.h \
	channel/link.c channel/link.h \
	channel/lock.c channel/lock.h \
	channel/long_wait.c channel/long_wait.h \
	channel/post.c \
	channel/shared.h \
	channel/slots.c channel/slots.h \
	channel/transport.c channel/transport.h \
	channel/watch.c channel/watch.h \
	channel/wire.c channel/wire.h \
	collective/arguments.c collective/arguments.h \
	collective/arithmetic.h \
	collective/board.c collective/board.h \
	collective/calls.c \
	collective/coll_kernel.h \
	collective/direct.c collective/direct.h \
	collective/ending.c collective/ending.h \
	collective/gpu.c collective/gpu.h \
	collective/group.c \
	collective/join.c collective/join.h \
	collective/notices.c collective/notices.h \
	collective/passes.c collective/passes.h \
	collective/plan.c collective/plan.h \
	collective/progress.c collective/progress.h \
	collective/record.c collective/record.h \
	collective/reduce.c collective/reduce.h \
	collective/registry.c collective/registry.h \
	collective/text.h \
	collective/thread.c collective/thread.h \
	collective/transfers.c collective/transfers.h \
	collective/types.h \
	list/access.c list/access.h \
	list/address.c list/address.h \
	list/arrays.c list/arrays.h \
	list/buffer.c list/buffer.h \
	list/calls.c \
	list/copier.c list/copier.h \
	list/data.c list/data.h \
	list/error.h \
	list/fork.c list/fork.h \
	list/format.c list/format.h \
	list/listener.c list/listener.h \
	list/manifest.c list/manifest.h \
	list/match.c list/match.h \
	list/message.c list/message.h \
	list/operation.h \
	list/path.c list/path.h \
	list/peer.c list/peer.h \
	list/progress.c list/progress.h \
	list/protocol.c list/protocol.h \
	list/queue.c list/queue.h \
	list/request.c list/request.h \
	list/route.c list/route.h \
	list/running.c list/running.h \
	list/settings.c list/settings.h \
	list/staging.c list/staging.h \
	list/strides.c list/strides.h \
	list/strides_kernel.h \
	list/types.h \
	list/worker.c \
	request/am.c request/am.h \
	request/calls.c \
	request/lifecycle.c \
	request/order.c request/order.h \
	request/request.c request/request.h \
	request/schedule.c request/schedule.h \
	request/transfer.c request/transfer.h \
	request/worker.h \
	waiter/callback.c waiter/callback.h \
	waiter/queues.c waiter/queues.h \
	waiter/sleep.c waiter/sleep.h \
	waiter/wait.c waiter/wait.h \
	waiter/waiter.c waiter/waiter.h

AM_CPPFLAGS += -Ichannel -Icollective -Ilist

BUILT_SOURCES = channel/channel_kernel.fatbin.h collective/coll_kernel.fatbin.h \
	list/strides_kernel.fatbin.h
CLEANFILES    = $(BUILT_SOURCES)
EXTRA_DIST    = channel/channel_kernel.cu collective/coll_kernel.cu \
	list/strides_kernel.cu libucp_ext.map

channel/channel_kernel.fatbin.h: channel/channel_kernel.h ../common/copy_device.h \
	../common/copy_kernel.h
collective/coll_kernel.fatbin.h: collective/arithmetic.h collective/coll_kernel.h \
	../common/copy_device.h ../common/copy_kernel.h
list/strides_kernel.fatbin.h: list/strides_kernel.h

install-exec-hook:
	$(FORGET_LINK_DIR) '$(DESTDIR)$(libdir)/libucp_ext.la'
