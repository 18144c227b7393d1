include $(top_srcdir)/config/common.am

pkglib_LTLIBRARIES = libucx_cuda_rc_python.la

# It has its own copy of libucp_ext's waiter, as libucp_ext links one UCX and
# this serves whichever Python has loaded.
libucx_cuda_rc_python_la_LIBADD  = $(top_builddir)/src/ucp_ext/libwaiter.la \
                                   $(top_builddir)/src/common/libcommon.la \
                                   $(CUDA_LIBS) -ldl
libucx_cuda_rc_python_la_LDFLAGS = -avoid-version -Wl,-z,nodelete -Wl,-z,defs \
	-Wl,--version-script=$(srcdir)/libucx_cuda_rc_python.map
libucx_cuda_rc_python_la_SOURCES = \
	api.h \
	arrays.c arrays.h \
	calls.c \
	data.c data.h \
	error.c error.h \
	fork.c fork.h \
	manifest.c manifest.h \
	message.c message.h \
	operation.h \
	peer.c peer.h \
	process.c process.h \
	progress.c progress.h \
	protocol.c protocol.h \
	queue.c queue.h \
	request.c request.h \
	settings.c settings.h \
	types.h \
	ucx_calls.c \
	worker.c

EXTRA_DIST = libucx_cuda_rc_python.map

install-exec-hook:
	$(FORGET_LINK_DIR) '$(DESTDIR)$(pkglibdir)/libucx_cuda_rc_python.la'
