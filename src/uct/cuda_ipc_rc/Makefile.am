include $(top_srcdir)/config/common.am

moduledir          = $(libdir)/ucx
module_LTLIBRARIES = libuct_cudarc.la libucx_cuda_rc_loader.la

# Apart, so that only a UCX that the loader sends there finds it.
deepbinddir          = $(moduledir)/deepbind
deepbind_LTLIBRARIES = libucs_cudarc.la

apidir      = $(includedir)/uct/cuda_ipc_rc
api_HEADERS = cuda_ipc_rc.h

# None links UCX: they serve the one that the process loads. None unloads, as UCX
# cannot unregister a component.
own_ldflags = -Wl,-z,nodelete -Wl,-z,defs

libucx_cuda_rc_loader_la_SOURCES = loader/loader.c loader/interpose.c \
	loader/interpose.h loader/mode.c
libucx_cuda_rc_loader_la_LIBADD  = $(top_builddir)/src/common/liblibraries.la
libucx_cuda_rc_loader_la_LDFLAGS = $(own_ldflags) -avoid-version \
	-Wl,--version-script=$(srcdir)/loader/loader.map

libucs_cudarc_la_SOURCES = loader/deepbind.c
libucs_cudarc_la_LIBADD  = -ldl
libucs_cudarc_la_LDFLAGS = $(own_ldflags) -version-info 0:0:0

libuct_cudarc_la_LIBADD  = $(top_builddir)/src/common/libcommon.la \
                           $(top_builddir)/src/common/liblibraries.la $(CUDA_LIBS)
libuct_cudarc_la_LDFLAGS = $(own_ldflags) -version-info 0:0:0 \
                           -Wl,--version-script=$(srcdir)/libuct_cudarc.map
libuct_cudarc_la_SOURCES = \
	component.c \
	abi/internal_ops.h \
	abi/patch.c abi/patch.h \
	abi/ucs_calls.c abi/ucs_calls.h \
	abi/uct_private.h \
	abi/ucx.c abi/ucx.h \
	am/address.c am/address.h \
	am/conn.c am/conn.h \
	am/ep.c am/ep.h \
	am/flush.c am/flush.h \
	am/iface.c am/iface.h \
	am/pending.c am/pending.h \
	am/progress.c am/progress.h \
	am/queue.h \
	am/receive.c am/receive.h \
	am/send.c am/send.h \
	am/types.h \
	am/window.h \
	base/counters.c base/counters.h \
	base/identity.c base/identity.h \
	base/key.c base/key.h \
	base/log.c base/log.h \
	base/message.c base/message.h \
	base/report.c base/report.h \
	base/settings.c base/settings.h \
	base/siphash.h \
	base/slow_path.c base/slow_path.h \
	base/socket.c base/socket.h \
	base/table.c base/table.h \
	base/tree.h \
	copy/bounce.c copy/bounce.h \
	copy/burst.h \
	copy/detour.c copy/detour.h \
	copy/launch.c copy/launch.h \
	copy/path_policy.c copy/path_policy.h \
	copy/poller.c copy/poller.h \
	copy/replay.c copy/replay.h \
	copy/ring.h \
	copy/slice.c copy/slice.h \
	copy/stream.c copy/stream.h \
	cuda/captures.c cuda/captures.h \
	cuda/context.c cuda/context.h \
	cuda/engine.c cuda/engine.h \
	cuda/gpu.c cuda/gpu.h \
	cuda/hook.h \
	cuda/idle.c cuda/idle.h \
	cuda/memtype.c cuda/memtype.h \
	cuda/nvlink.c cuda/nvlink.h \
	cuda/pinned.c cuda/pinned.h \
	export/buffers.c export/buffers.h \
	export/client.c export/client.h \
	export/export.c export/export.h \
	export/exporter.c export/exporter.h \
	export/frees.c export/frees.h \
	export/registrations.c export/registrations.h \
	export/subscribers.c export/subscribers.h \
	iface/address.c iface/address.h \
	iface/caps.c iface/caps.h \
	iface/ep.c iface/ep.h \
	iface/flush.c iface/flush.h \
	iface/iface.c iface/iface.h \
	iface/lifecycle.c iface/lifecycle.h \
	iface/pending.c iface/pending.h \
	iface/post.c iface/post.h \
	iface/progress.c iface/progress.h \
	iface/rma.c iface/rma.h \
	iface/sgl.c iface/sgl.h \
	iface/tracker.c iface/tracker.h \
	iface/wakeup.c iface/wakeup.h \
	iface/yield.c iface/yield.h \
	import/descriptor.c import/descriptor.h \
	import/import.c import/import.h \
	import/import_legacy.c \
	import/import_pool.c \
	import/import_vmm.c \
	import/mapping.c import/mapping.h \
	import/owner.c import/owner.h \
	import/peer.c import/peer.h \
	import/reaper.c import/reaper.h \
	import/reservation.c import/reservation.h \
	loader/mode.c loader/mode.h \
	loader/tls_reader.c loader/tls_reader.h \
	md/cuda_copy.c md/cuda_copy.h \
	md/cuda_ipc.c md/cuda_ipc.h \
	md/devices.c md/devices.h \
	md/md.c md/md.h \
	md/md_types.h \
	md/memh.c md/memh.h \
	md/process.c md/process.h \
	md/rkey.c md/rkey.h \
	staging/blocking.c staging/blocking.h \
	staging/stager.c staging/stager.h \
	staging/stager_cache.c staging/stager_cache.h \
	staging/stager_copy.c staging/stager_copy.h \
	staging/stager_md.c staging/stager_md.h \
	staging/stager_types.h

EXTRA_DIST = libuct_cudarc.map loader/loader.map

install-data-hook:
	$(FORGET_LINK_DIR) '$(DESTDIR)$(moduledir)/libuct_cudarc.la' \
		'$(DESTDIR)$(moduledir)/libucx_cuda_rc_loader.la' \
		'$(DESTDIR)$(deepbinddir)/libucs_cudarc.la'
