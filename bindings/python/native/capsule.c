/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "capsule.h"

#include <dlpack/dlpack.h>
#include <ucs/sys/compiler_def.h>

/* As NumPy and PyTorch name them, with a place for the number of bits */
static const char *const ucx_py_capsule_dtypes[] = {
        [kDLInt]                = "int%d",
        [kDLUInt]               = "uint%d",
        [kDLFloat]              = "float%d",
        [kDLOpaqueHandle]       = "handle%d",
        [kDLBfloat]             = "bfloat%d",
        [kDLComplex]            = "complex%d",
        [kDLBool]               = "bool",
        [kDLFloat8_e3m4]        = "float8_e3m4",
        [kDLFloat8_e4m3]        = "float8_e4m3",
        [kDLFloat8_e4m3b11fnuz] = "float8_e4m3b11fnuz",
        [kDLFloat8_e4m3fn]      = "float8_e4m3fn",
        [kDLFloat8_e4m3fnuz]    = "float8_e4m3fnuz",
        [kDLFloat8_e5m2]        = "float8_e5m2",
        [kDLFloat8_e5m2fnuz]    = "float8_e5m2fnuz",
        [kDLFloat8_e8m0fnu]     = "float8_e8m0fnu",
        [kDLFloat6_e2m3fn]      = "float6_e2m3fn",
        [kDLFloat6_e3m2fn]      = "float6_e3m2fn",
        [kDLFloat4_e2m1fn]      = "float4_e2m1fn",
};

static PyObject *ucx_py_capsule_dtype(DLDataType dtype)
{
    char name[32];

    if (dtype.code < ucs_static_array_size(ucx_py_capsule_dtypes)) {
        snprintf(name, sizeof(name), ucx_py_capsule_dtypes[dtype.code],
                 dtype.bits);
    } else {
        snprintf(name, sizeof(name), "DLPack's type %d", dtype.code);
    }
    return PyUnicode_FromFormat((dtype.lanes == 1) ? "%s" : "%s_x%d", name,
                                dtype.lanes);
}

static const DLTensor *ucx_py_capsule_open(ucx_py_view_t *view,
                                           PyObject *capsule)
{
    static const char versioned_name[] = "dltensor_versioned";
    const DLManagedTensorVersioned *versioned;
    const DLManagedTensor *managed;

    if (!PyCapsule_IsValid(capsule, versioned_name)) {
        managed = PyCapsule_GetPointer(capsule, "dltensor");
        return (managed != NULL) ? &managed->dl_tensor : NULL;
    }

    versioned = PyCapsule_GetPointer(capsule, versioned_name);
    if (versioned->version.major != DLPACK_MAJOR_VERSION) {
        ucx_py_view_refuse("is described by another major version of DLPack");
        return NULL;
    }

    view->is_read_only |= !!(
            versioned->flags &
            (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED));
    return &versioned->dl_tensor;
}

int ucx_py_capsule_read(ucx_py_view_t *view, PyObject *args)
{
    const DLTensor *tensor;
    PyObject *capsule;
    int bits;

    if (!PyArg_ParseTuple(args, "Opp", &capsule, &view->is_read_only,
                          &view->is_on_gpu) ||
        ((tensor = ucx_py_capsule_open(view, capsule)) == NULL)) {
        return -1;
    }

    bits = tensor->dtype.bits * tensor->dtype.lanes;
    if ((bits % CHAR_BIT) != 0) {
        return ucx_py_view_refuse("has elements that are not whole bytes");
    }

    /* A capsule that keeps its name frees the tensor when it goes */
    view->owner     = Py_NewRef(capsule);
    view->address   = UCS_PTR_BYTE_OFFSET(tensor->data, tensor->byte_offset);
    view->item_size = bits / CHAR_BIT;
    view->dtype     = ucx_py_capsule_dtype(tensor->dtype);
    if ((view->dtype == NULL) ||
        (ucx_py_view_set_shape(view, tensor->ndim, tensor->shape) < 0)) {
        return -1;
    }

    ucx_py_view_set_strides(view, tensor->strides, view->item_size);
    return 0;
}
