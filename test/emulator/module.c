/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Modules and launches. An image is not read: every module offers the kernels
 * of kernels.cc by name. */

#include "module.h"
#include "device.h"
#include "kernel.h"
#include "settings.h"
#include "slab.h"
#include "stream.h"

#include <stdlib.h>
#include <string.h>

#define EMU_FATBIN_MAGIC  0xba55ed50U
#define EMU_MAX_THREADS   1024
#define EMU_VARIABLE_SIZE 65536 /* Of test_variable, in test_kernels.cu */

struct CUfunc_st {
    emu_handle_t handle;
    const emu_kernel_t *kernel;
    bool is_loaded;
};

struct CUmod_st {
    emu_handle_t handle;
    struct CUfunc_st functions[EMU_NUM_KERNELS];
    emu_region_t *variable; /* Made when it is first asked for */
};

typedef struct {
    emu_op_t op;
    const emu_kernel_t *kernel;
    emu_launch_t launch;
    uint64_t param_words[];
} launch_op_t;

static void destroy_module(emu_handle_t *handle)
{
    if (((CUmodule)handle)->variable != NULL) {
        emu_region_destroy(((CUmodule)handle)->variable);
    }
    --emu_num_objects[EMU_OBJECT_MODULE];
    free(handle);
}

static CUresult load_module(CUmodule *module_p, const void *image)
{
    CUcontext context = emu_context_current();
    CUmodule module;
    uint32_t magic;

    EMU_REQUIRE_ARG((module_p != NULL) && (image != NULL));
    memcpy(&magic, image, sizeof(magic));
    EMU_REQUIRE(magic == EMU_FATBIN_MAGIC, CUDA_ERROR_INVALID_IMAGE);

    module = emu_new(sizeof(*module));
    emu_handle_add(&module->handle, EMU_HANDLE_MODULE, context, destroy_module);
    for (size_t i = 0; i < EMU_NUM_KERNELS; ++i) {
        CUfunction function = &module->functions[i];

        function->kernel    = &emu_kernels[i];
        function->is_loaded = !emu_machine.loads_lazily;
        emu_handle_add(&function->handle, EMU_HANDLE_FUNCTION, context, NULL);
    }

    ++emu_num_objects[EMU_OBJECT_MODULE];
    *module_p = module;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module_p, const void *image)
{
    EMU_CALL(cuModuleLoadData, EMU_NEEDS_HEALTH);

    return load_module(module_p, image);
}

CUresult cuModuleLoadFatBinary(CUmodule *module_p, const void *image)
{
    EMU_CALL(cuModuleLoadFatBinary, EMU_NEEDS_HEALTH);

    return load_module(module_p, image);
}

/* Another thread may destroy the object during the stall */
static CUresult stall_for(void *object, emu_handle_kind_t kind)
{
    EMU_TRY(emu_handle_check(object, kind));
    emu_queue_stall(((emu_handle_t *)object)->context);
    return emu_handle_check(object, kind);
}

CUresult cuModuleUnload(CUmodule module)
{
    EMU_CALL(cuModuleUnload, EMU_NEEDS_CONTEXT);
    CUcontext context;

    EMU_TRY(stall_for(module, EMU_HANDLE_MODULE));
    context = module->handle.context;
    for (size_t i = 0; i < EMU_NUM_KERNELS; ++i) {
        emu_handle_destroy(&module->functions[i].handle);
    }
    emu_handle_destroy(&module->handle);
    return context->error;
}

/* Before Volta, nvcc refuses a kernel with more than 4 KiB of parameters */
static bool is_compiled(const emu_kernel_t *kernel)
{
    return (kernel->param_sizes[0] <= 4096) ||
           (emu_setting(EMU_ENV_GENERATION, 9, 5, 99) >= 7);
}

CUresult cuModuleGetFunction(CUfunction *function_p, CUmodule module,
                             const char *name)
{
    EMU_CALL(cuModuleGetFunction, EMU_NEEDS_HEALTH);

    EMU_REQUIRE_ARG((function_p != NULL) && (name != NULL));
    EMU_TRY(emu_handle_check(module, EMU_HANDLE_MODULE));
    for (size_t i = 0; i < EMU_NUM_KERNELS; ++i) {
        if ((strcmp(emu_kernels[i].name, name) == 0) &&
            is_compiled(&emu_kernels[i])) {
            *function_p = &module->functions[i];
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

EMU_PATCHABLE(cuModuleGetGlobal)
(CUdeviceptr *address_p, size_t *size_p, CUmodule module, const char *name)
{
    EMU_CALL(cuModuleGetGlobal, EMU_NEEDS_HEALTH);

    EMU_REQUIRE_ARG((address_p != NULL) && (size_p != NULL) && (name != NULL));
    EMU_TRY(emu_handle_check(module, EMU_HANDLE_MODULE));
    EMU_REQUIRE(strcmp(name, "test_variable") == 0, CUDA_ERROR_NOT_FOUND);
    if (module->variable == NULL) {
        EMU_TRY(emu_slab_allocate(EMU_VARIABLE_SIZE, &module->variable));
        module->variable->is_static = true;
    }

    *address_p = module->variable->range.start;
    *size_p    = EMU_VARIABLE_SIZE;
    return CUDA_SUCCESS;
}

static CUresult load_function(CUfunction function)
{
    EMU_TRY(emu_handle_check(function, EMU_HANDLE_FUNCTION));
    if (!function->is_loaded) {
        EMU_TRY(stall_for(function, EMU_HANDLE_FUNCTION));
        function->is_loaded = true;
    }
    return CUDA_SUCCESS;
}

CUresult cuFuncLoad(CUfunction function)
{
    EMU_CALL(cuFuncLoad, EMU_NEEDS_HEALTH);

    return load_function(function);
}

void emu_launch_translate(emu_launch_t *launch, void *address_p, size_t size,
                          size_t alignment, bool writes)
{
    CUdeviceptr address;
    void *alias;

    memcpy(&address, address_p, sizeof(address));
    if ((address % alignment) != 0) {
        emu_context_fault(launch->context, CUDA_ERROR_MISALIGNED_ADDRESS);
    }

    alias = emu_access(launch->context, address, size,
                       EMU_ACCESS_KERNEL | (writes ? EMU_ACCESS_WRITE : 0));
    memcpy(address_p, &alias, sizeof(alias));
}

static void run_launch(emu_op_t *op, CUcontext context)
{
    const emu_kernel_t *kernel = ((launch_op_t *)op)->kernel;
    emu_launch_t *launch       = &((launch_op_t *)op)->launch;

    if (kernel->translate != NULL) {
        kernel->translate(launch);
    }
    if (context->error != CUDA_SUCCESS) {
        return;
    }

    if (kernel->translate != NULL) {
        emu_access_begin();
        kernel->run(launch);
        emu_access_end();
    } else {
        /* It may run for long, and must not hold up an unmap meanwhile */
        pthread_mutex_unlock(&emu_lock);
        kernel->run(launch);
        pthread_mutex_lock(&emu_lock);
    }
}

static size_t words_for(size_t size)
{
    return (size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

static launch_op_t *new_launch(const emu_kernel_t *kernel, void *const *params)
{
    const size_t *sizes = kernel->param_sizes;
    size_t num_words    = 0;
    launch_op_t *op;
    uint64_t *next;

    for (size_t i = 0; i < EMU_KERNEL_MAX_PARAMS; ++i) {
        num_words += words_for(sizes[i]);
    }

    op = emu_op_new(sizeof(*op) + (num_words * sizeof(uint64_t)), run_launch);
    op->kernel = kernel;
    next       = op->param_words;
    for (size_t i = 0; (i < EMU_KERNEL_MAX_PARAMS) && (sizes[i] > 0); ++i) {
        op->launch.params[i] = memcpy(next, params[i], sizes[i]);
        next += words_for(sizes[i]);
    }
    return op;
}

static emu_op_t *clone_launch(const emu_op_t *op)
{
    const launch_op_t *original = (const launch_op_t *)op;
    launch_op_t *clone = new_launch(original->kernel, original->launch.params);

    clone->op.clone           = clone_launch;
    clone->launch.context     = original->launch.context;
    clone->launch.num_blocks  = original->launch.num_blocks;
    clone->launch.num_threads = original->launch.num_threads;
    return &clone->op;
}

CUresult emu_launch_op_new(const CUDA_KERNEL_NODE_PARAMS *launch,
                           emu_op_t **op_p)
{
    launch_op_t *op;

    EMU_REQUIRE_ARG((launch->gridDimX > 0) && (launch->gridDimX <= INT_MAX) &&
                    (launch->blockDimX > 0) &&
                    (launch->blockDimX <= EMU_MAX_THREADS));
    EMU_REQUIRE((launch->gridDimY == 1) && (launch->gridDimZ == 1) &&
                        (launch->blockDimY == 1) && (launch->blockDimZ == 1) &&
                        (launch->extra == NULL),
                CUDA_ERROR_NOT_SUPPORTED);
    EMU_REQUIRE_ARG(launch->kernelParams != NULL);
    EMU_TRY(load_function(launch->func));

    op                 = new_launch(launch->func->kernel, launch->kernelParams);
    op->op.clone       = clone_launch;
    op->launch.context = launch->func->handle.context;
    op->launch.num_blocks  = launch->gridDimX;
    op->launch.num_threads = launch->blockDimX;
    *op_p                  = &op->op;
    return CUDA_SUCCESS;
}

/* Takes the operation over, also if it fails */
static CUresult push_launch(emu_op_t *op, CUstream stream)
{
    CUresult result = emu_stream_admit(&stream);

    if ((result == CUDA_SUCCESS) &&
        (((launch_op_t *)op)->launch.context != stream->handle.context)) {
        result = CUDA_ERROR_INVALID_HANDLE;
    }

    if (result == CUDA_SUCCESS) {
        emu_queue_push(stream, op);
    } else {
        free(op);
    }
    return result;
}

EMU_PATCHABLE(cuLaunchKernel)
(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
 unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
 CUstream stream, void **params, void **extra)
{
    EMU_CALL(cuLaunchKernel, EMU_NEEDS_CONTEXT);
    const CUDA_KERNEL_NODE_PARAMS launch = {
            function,      grid_x,       grid_y,
            grid_z,        block_x,      block_y,
            block_z,       shared_bytes, .kernelParams = params,
            .extra = extra};
    emu_op_t *op;

    EMU_TRY(emu_launch_op_new(&launch, &op));
    return push_launch(op, stream);
}
