include $(top_srcdir)/config/common.am

moduledir          = $(libdir)/ucx
module_LTLIBRARIES = libuct_cudarc.la libucx_cuda_rc_loader.la

apidir      = $(includedir)/uct/cuda_ipc_rc
api_HEADERS = cuda_ipc_rc.h

# Neither links UCX: they serve the one that the process loads.
own_ldflags = -Wl,-z,nodelete -Wl,-z,defs

libucx_cuda_rc_loader_la_SOURCES = loader/loader.c loader/interpose.c
libucx_cuda_rc_loader_la_LIBADD  = $(top_builddir)/src/common/liblibraries.la
libucx_cuda_rc_loader_la_LDFLAGS = $(own_ldflags) -avoid-version \
	-Wl,--version-script=$(srcdir)/loader/loader.map

libuct_cudarc_la_LIBADD  = $(top_builddir)/src/common/libcommon.la \
                           $(top_builddir)/src/common/liblibraries.la $(CUDA_LIBS)
libuct_cudarc_la_LDFLAGS = $(own_ldflags) -version-info 0:0:0 \
                           -Wl,--version-script=$(srcdir)/libuct_cudarc.map
libuct_cudarc_la_SOURCES = \
	address.c address.h \
	blocking.c blocking.h \
	bounce.c bounce.h \
	burst.h \
	caps.c caps.h \
	choice.c choice.h \
	client.c client.h \
	component.c \
	context.c context.h \
	counters.c counters.h \
	detour.c detour.h \
	devices.c devices.h \
	engine.c engine.h \
	ep.c ep.h \
	export.c export.h \
	exporter.c exporter.h \
	flush.c flush.h \
	gpu.c gpu.h \
	identity.c identity.h \
	iface.c iface.h \
	import.c import.h \
	import_legacy.c \
	import_pool.c \
	import_vmm.c \
	key.c key.h \
	launch.c launch.h \
	lifecycle.c lifecycle.h \
	log.c log.h \
	lookout.c lookout.h \
	mapping.c mapping.h \
	md.c md.h \
	md_types.h \
	memh.c memh.h \
	memtype.c memtype.h \
	message.c message.h \
	mirror.c mirror.h \
	nvlink.c nvlink.h \
	owner.c owner.h \
	peer.c peer.h \
	pending.c pending.h \
	pinned.c pinned.h \
	post.c post.h \
	process.c process.h \
	progress.c progress.h \
	reaper.c reaper.h \
	replay.c replay.h \
	report.c report.h \
	ring.h \
	rkey.c rkey.h \
	rma.c rma.h \
	settings.c settings.h \
	siphash.h \
	slice.c slice.h \
	slow_path.c slow_path.h \
	socket.c socket.h \
	stager.c stager.h \
	stager_copy.c stager_copy.h \
	stager_md.c stager_md.h \
	stager_memo.c stager_memo.h \
	stager_types.h \
	stream.c stream.h \
	tracker.c tracker.h \
	tree.h \
	wakeup.c wakeup.h \
	abi/internal_ops.h \
	abi/ucs_calls.c abi/ucs_calls.h \
	abi/uct_private.h \
	abi/ucx.c abi/ucx.h \
	loader/interpose.c loader/interpose.h

EXTRA_DIST = libuct_cudarc.map loader/loader.map

install-data-hook:
	$(FORGET_LINK_DIR) '$(DESTDIR)$(moduledir)/libuct_cudarc.la'
