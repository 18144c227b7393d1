/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "tensor.h"

/* clang-format off */
#define UCX_PY_TENSOR_NAMES(_each) \
    _each(_cdata) _each(data_ptr) _each(dtype) _each(is_conj) _each(is_cpu) \
    _each(is_cuda) _each(is_neg) _each(is_nested) _each(layout) \
    _each(nbytes) _each(shape) _each(stride) _each(untyped_storage)
/* clang-format on */

/* How many tensors ahead each step of a prefetch is */
#define UCX_PY_PREFETCH_STEP 3

#define UCX_PY_CACHE_LINE 64

#define UCX_PY_DECLARE_NAME(_name) static PyObject *ucx_py_name_##_name;
#define UCX_PY_INTERN_NAME(_name) \
    ((ucx_py_name_##_name = PyUnicode_InternFromString(#_name)) != NULL) &&

#define UCX_PY_GET(_object, _name) \
    PyObject_GetAttr(_object, ucx_py_name_##_name)
#define UCX_PY_CALL(_object, _name) \
    PyObject_CallMethodObjArgs(_object, ucx_py_name_##_name, NULL)

UCX_PY_TENSOR_NAMES(UCX_PY_DECLARE_NAME)

int ucx_py_tensor_init(void)
{
    return (UCX_PY_TENSOR_NAMES(UCX_PY_INTERN_NAME) 1) ? 0 : -1;
}

/* The next three take a call's result, which is NULL if the call has failed */
static int ucx_py_take_flag(PyObject *result, int *flag_p)
{
    *flag_p = (result == Py_True);
    Py_XDECREF(result);
    return result != NULL;
}

static int ucx_py_take_pointer(PyObject *result, void *pointer_p)
{
    const int is_taken = (result != NULL) &&
                         ucx_py_to_pointer(result, pointer_p);

    Py_XDECREF(result);
    return is_taken;
}

static int ucx_py_expect(PyObject *result, int expected, const char *reason)
{
    int flag;

    return ucx_py_take_flag(result, &flag) &&
           ((flag == expected) || (ucx_py_view_refuse(reason) == 0));
}

/* A converter for "O&", from what a class has as __dlpack_c_exchange_api__ */
static int ucx_py_to_exchange(PyObject *capsule, void *exchange_p)
{
    static const char name[]          = "dlpack_exchange_api";
    const DLPackExchangeAPI *exchange = PyCapsule_IsValid(capsule, name) ?
                                                PyCapsule_GetPointer(capsule,
                                                                     name) :
                                                NULL;

    *(const DLPackExchangeAPI **)exchange_p =
            ((exchange != NULL) &&
             (exchange->header.version.major == DLPACK_MAJOR_VERSION) &&
             (exchange->dltensor_from_py_object_no_sync != NULL)) ?
                    exchange :
                    NULL;
    return 1;
}

static int ucx_py_tensor_find_kind(PyObject *tensor, ucx_py_tensor_kind_t *kind)
{
    PyObject *type  = (PyObject *)Py_TYPE(tensor);
    PyObject *dtype = UCX_PY_GET(tensor, dtype);
    int is_found    = (dtype != NULL);

    if (is_found && ((type != kind->type) || (dtype != kind->dtype))) {
        Py_XDECREF(kind->traits);
        kind->traits = PyObject_CallFunctionObjArgs(kind->describe, type, dtype,
                                                    NULL);
        is_found     = (kind->traits != NULL) &&
                   PyArg_ParseTuple(kind->traits, "OOUnpO&", &kind->type,
                                    &kind->dtype, &kind->dtype_name,
                                    &kind->item_size, &kind->is_complex,
                                    ucx_py_to_exchange, &kind->exchange);
    }

    Py_XDECREF(dtype);
    return is_found;
}

static int ucx_py_tensor_find_device(ucx_py_view_t *view, PyObject *tensor)
{
    PyObject *device;
    int is_on_cpu = 0;

    if (!ucx_py_take_flag(UCX_PY_GET(tensor, is_cuda), &view->is_on_gpu) ||
        (!view->is_on_gpu &&
         !ucx_py_take_flag(UCX_PY_GET(tensor, is_cpu), &is_on_cpu))) {
        return 0;
    }
    if (view->is_on_gpu || is_on_cpu) {
        return 1;
    }

    if ((device = PyObject_GetAttrString(tensor, "device")) != NULL) {
        PyErr_Format(PyExc_ValueError, "is on the device %S", device);
        Py_DECREF(device);
    }
    return 0;
}

static int ucx_py_tensor_is_strided(PyObject *tensor)
{
    PyObject *layout     = UCX_PY_GET(tensor, layout);
    PyObject *name       = (layout != NULL) ? PyObject_Str(layout) : NULL;
    const int is_strided = (name != NULL) && !PyUnicode_CompareWithASCIIString(
                                                     name, "torch.strided");

    if ((name != NULL) && !is_strided) {
        PyErr_Format(PyExc_ValueError, "has the layout %U", name);
    }
    Py_XDECREF(name);
    Py_XDECREF(layout);
    return is_strided;
}

static int ucx_py_tensor_ask(ucx_py_view_t *view, PyObject *tensor)
{
    PyObject *shape = NULL, *strides = NULL;
    const int is_read = ucx_py_tensor_find_device(view, tensor) &&
                        ucx_py_expect(UCX_PY_GET(tensor, is_nested), 0,
                                      "is a nested tensor") &&
                        ucx_py_tensor_is_strided(tensor) &&
                        ((shape = UCX_PY_GET(tensor, shape)) != NULL) &&
                        (ucx_py_view_parse_shape(view, shape) == 0) &&
                        ((strides = UCX_PY_CALL(tensor, stride)) != NULL) &&
                        (ucx_py_view_parse_strides(view, strides,
                                                   view->item_size) == 0) &&
                        ucx_py_take_pointer(UCX_PY_CALL(tensor, data_ptr),
                                            &view->address);

    Py_XDECREF(shape);
    Py_XDECREF(strides);
    return is_read;
}

/* Leaves no exception, as the attributes tell better what is wrong */
static int ucx_py_tensor_exchange(ucx_py_view_t *view, PyObject *tensor,
                                  const DLPackExchangeAPI *exchange)
{
    DLTensor described;

    if ((exchange == NULL) ||
        (exchange->dltensor_from_py_object_no_sync(tensor, &described) != 0) ||
        ((described.device.device_type != kDLCPU) &&
         (described.device.device_type != kDLCUDA)) ||
        (ucx_py_view_set_shape(view, described.ndim, described.shape) < 0)) {
        PyErr_Clear();
        return 0;
    }

    view->address   = (char *)described.data + described.byte_offset;
    view->is_on_gpu = (described.device.device_type == kDLCUDA);
    view->gpu       = view->is_on_gpu ? described.device.device_id : -1;
    ucx_py_view_set_strides(view, described.strides, view->item_size);
    return 1;
}

/* PyTorch has no negative strides */
static uintptr_t ucx_py_tensor_end(const ucx_py_view_t *view)
{
    uintptr_t end = (uintptr_t)view->address +
                    (view->has_strides ? view->item_size : view->size);

    for (int i = 0; (i < view->ndim) && view->has_strides; ++i) {
        end += (view->shape[i] - 1) * (uintptr_t)view->strides[i];
    }
    return end;
}

static int ucx_py_tensor_keep_storage(ucx_py_view_t *view, PyObject *tensor)
{
    void *base, *size;

    /* A tensor can get other memory meanwhile, as in model.half() */
    if (((view->owner = UCX_PY_CALL(tensor, untyped_storage)) == NULL) ||
        !ucx_py_take_pointer(UCX_PY_CALL(view->owner, data_ptr), &base) ||
        !ucx_py_take_pointer(UCX_PY_CALL(view->owner, nbytes), &size)) {
        return -1;
    }

    /* A view stays as it is when its storage shrinks, as FSDP makes it do */
    if ((view->size > 0) &&
        (ucx_py_tensor_end(view) > (uintptr_t)base + (uintptr_t)size)) {
        return ucx_py_view_refuse(
                "reaches past its storage, which was freed or shrunk");
    }
    return 0;
}

int ucx_py_tensor_read(ucx_py_view_t *view, PyObject *tensor,
                       ucx_py_tensor_kind_t *kind)
{
    static const char is_lazy[] = "is a conjugated or negated view";

    if (!ucx_py_tensor_find_kind(tensor, kind)) {
        return -1;
    }

    view->dtype     = Py_NewRef(kind->dtype_name);
    view->item_size = kind->item_size;
    view->gpu       = -1;
    return ((ucx_py_tensor_exchange(view, tensor, kind->exchange) ||
             ucx_py_tensor_ask(view, tensor)) &&
            ucx_py_expect(UCX_PY_CALL(tensor, is_neg), 0, is_lazy) &&
            (!kind->is_complex ||
             ucx_py_expect(UCX_PY_CALL(tensor, is_conj), 0, is_lazy))) ?
                   ucx_py_tensor_keep_storage(view, tensor) :
                   -1;
}

/* A tensor's first member points to its TensorImpl. That has a table of methods
 * and its reference counts, and then points to its StorageImpl. */
static char *ucx_py_tensor_impl(PyObject *tensor)
{
    return *(char **)(tensor + 1);
}

static char *ucx_py_storage_impl(const char *tensor_impl)
{
    return ((char *const *)tensor_impl)[2];
}

int ucx_py_tensor_can_prefetch(PyObject *tensor, PyObject *storage)
{
    char *impl, *storage_impl;

    if (!ucx_py_take_pointer(UCX_PY_GET(tensor, _cdata), &impl) ||
        !ucx_py_take_pointer(UCX_PY_GET(storage, _cdata), &storage_impl)) {
        PyErr_Clear();
        return 0;
    }
    return (impl != NULL) && (impl == ucx_py_tensor_impl(tensor)) &&
           (storage_impl == ucx_py_storage_impl(impl));
}

static void ucx_py_prefetch(const char *address, size_t num_lines)
{
    for (size_t i = 0; i < num_lines; ++i) {
        __builtin_prefetch(address + (i * UCX_PY_CACHE_LINE));
    }
}

/* Each step follows a pointer that the one before has fetched */
void ucx_py_tensor_prefetch(PyObject *tuple, Py_ssize_t index,
                            PyTypeObject *type)
{
    PyObject *ahead[3];

    for (int i = 0; i < 3; ++i) {
        index += UCX_PY_PREFETCH_STEP;
        if (index >= PyTuple_Size(tuple)) {
            return;
        }
        ahead[i] = PyTuple_GetItem(tuple, index);
    }

    ucx_py_prefetch((char *)ahead[2], 1);
    if (PyObject_TypeCheck(ahead[1], type)) {
        ucx_py_prefetch(ucx_py_tensor_impl(ahead[1]), 4);
    }
    if (PyObject_TypeCheck(ahead[0], type) &&
        (ucx_py_tensor_impl(ahead[0]) != NULL)) {
        ucx_py_prefetch(ucx_py_storage_impl(ucx_py_tensor_impl(ahead[0])), 2);
    }
}
