include $(top_srcdir)/config/common.am

noinst_LTLIBRARIES = libcommon.la liblibraries.la

# Apart, as the loader needs nothing else.
liblibraries_la_SOURCES = libraries.c libraries.h
liblibraries_la_LIBADD  = -ldl

libcommon_la_CFLAGS  = $(AM_CFLAGS) -fvisibility=hidden
libcommon_la_SOURCES = \
	asan.c \
	clock.h \
	context_cache.c \
	context_cache.h \
	copy_batch.c \
	copy_batch.h \
	copy_device.h \
	copy_kernel.h \
	cuda_call.c \
	cuda_call.h \
	driver_version.h \
	eventfd.c \
	eventfd.h \
	forward.h \
	invariant.h \
	local_socket.h \
	locks.h \
	parking.c \
	parking.h \
	pointer.c \
	pointer.h \
	poll_thread.c \
	poll_thread.h \
	range.h \
	shared_memory.h \
	thread.c \
	thread.h \
	trace.c \
	trace.h

BUILT_SOURCES = copy_kernel.fatbin.h
CLEANFILES    = $(BUILT_SOURCES)
EXTRA_DIST    = copy_kernel.cu

copy_kernel.fatbin.h: copy_device.h copy_kernel.h
