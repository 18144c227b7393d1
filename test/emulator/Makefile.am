include $(top_srcdir)/config/common.am

noinst_LTLIBRARIES = libcuda.la libcudart.la libnvidia-ml.la

# cuda.h does not mark its functions as exported; the lists below choose.
AM_CFLAGS   += -fvisibility=default
AM_CXXFLAGS += -fno-exceptions -fno-strict-aliasing

# Libtool builds a shared library only if it is given a place to install it.
SHARED = -shared -rpath /nowhere

# The threads of its streams outlive a dlclose, hence nodelete.
libcuda_la_LDFLAGS = $(SHARED) -version-number 1 -export-symbols-regex '^cu' \
                     -Wl,-z,nodelete
libcuda_la_SOURCES = \
	access.c \
	address_space.c \
	backing.c backing.h \
	call.c call.h \
	callback.c \
	capture.c capture.h \
	context.c context.h \
	copy.c \
	device.c device.h \
	device_memory.c \
	emulator.h \
	error.c \
	event.c \
	graph.c graph.h \
	handle.c handle.h \
	host_memory.c \
	ipc.c \
	kernel.h kernel_shim.h kernels.cc \
	memset.c \
	module.c module.h \
	pointer.c \
	pool.c pool.h \
	pool_block.c \
	pool_sharing.c \
	queue.c queue.h \
	range_set.c range_set.h \
	region.c region.h \
	settings.c settings.h \
	slab.c slab.h \
	stream.c stream.h \
	usage.c \
	value.c \
	virtual_memory.c

# For the kernels, even in a debug build: each thread of each block runs in turn.
%.lo: override CXXFLAGS += -O2

libcudart_la_SOURCES            = cudart.c
libcudart_la_LIBADD             = libcuda.la
libcudart_la_LDFLAGS            = $(SHARED) -version-number $(UCX_CUDA_MAJOR) \
                                  -Wl,--version-script=cudart.map
EXTRA_libcudart_la_DEPENDENCIES = cudart.map

libnvidia_ml_la_SOURCES = nvml.c settings.c
libnvidia_ml_la_LDFLAGS = $(SHARED) -version-number 1 \
                          -export-symbols-regex '^nvml'
