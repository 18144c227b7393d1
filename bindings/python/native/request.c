/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "request.h"
#include "error.h"

#include <common/clock.h>
#include <ucs/sys/math.h>

#include <stdatomic.h>

/* Python handles signals only between two waits of this many seconds */
#define UCX_PY_WAIT_SLICE 0.05

#define UCX_PY_NOW() ((double)ucx_cuda_now() / UCX_CUDA_SEC)

/* Apart from the request, which the program may drop before its release */
typedef struct ucx_py_owners {
    struct ucx_py_owners *next;
    PyObject *list;    /* NULL once the request is seen to be released */
    PyObject *eventfd; /* Or NULL */
} ucx_py_owners_t;

typedef struct {
    PyObject base;
    ucp_ext_list_request_h handle;
    ucx_py_owners_t *owners;
} ucx_py_request_t;

#define UCX_PY_REQUEST(_self) ((ucx_py_request_t *)(_self))

static ucx_py_owners_t *_Atomic ucx_py_released;

/* It may run under a worker's lock, and so must not take the GIL */
static void ucx_py_request_released(void *arg)
{
    ucx_py_owners_t *owners = arg;

    owners->next = ucx_py_released;
    while (!atomic_compare_exchange_weak(&ucx_py_released, &owners->next,
                                         owners)) {
    }
}

static void ucx_py_owners_free(ucx_py_owners_t *owners)
{
    Py_XDECREF(owners->list);
    Py_XDECREF(owners->eventfd);
    PyMem_Free(owners);
}

void ucx_py_request_free_dropped(void)
{
    ucx_py_owners_t *owners = atomic_exchange(&ucx_py_released, NULL), *next;

    for (; owners != NULL; owners = next) {
        next = owners->next;
        ucx_py_owners_free(owners);
    }
}

int ucx_py_to_request(PyObject *request, void *handle_p)
{
    const int is_request = Py_IS_TYPE(request, ucx_py_request_class.type);

    if (!is_request && (request != Py_None)) {
        return PyErr_BadArgument();
    }

    *(ucp_ext_list_request_h *)handle_p =
            is_request ? UCX_PY_REQUEST(request)->handle : NULL;
    return 1;
}

static ucs_status_t ucx_py_request_start(ucp_ext_list_peer_h peer,
                                         ucx_py_arrays_t *arrays,
                                         const ucp_ext_list_params_t *params,
                                         ucp_ext_list_request_h *handle_p)
{
    if (arrays == NULL) {
        return ucp_ext_list_probe(peer, params, handle_p);
    }
    return (arrays->is_send ? ucp_ext_list_send : ucp_ext_list_recv)(
            peer, ucx_py_arrays_finish(arrays), arrays->count, params,
            handle_p);
}

PyObject *ucx_py_request_post(ucp_ext_list_peer_h peer, ucx_py_arrays_t *arrays,
                              const ucp_ext_list_params_t *params)
{
    ucx_py_owners_t *owners = PyMem_Calloc(1, sizeof(*owners));
    ucx_py_request_t *self  = ucx_py_new(&ucx_py_request_class);
    ucs_status_t status;

    if ((owners == NULL) || (self == NULL)) {
        PyErr_NoMemory();
        goto err;
    }

    ucx_py_request_free_dropped();
    UCX_PY_WITHOUT_GIL(
            status = ucx_py_request_start(peer, arrays, params, &self->handle));
    if (status != UCS_OK) {
        ucx_py_check(status);
        goto err;
    }

    owners->list = (arrays != NULL) ? Py_NewRef(arrays->owners) : NULL;
    self->owners = owners;
    return &self->base;

err:
    PyMem_Free(owners);
    Py_XDECREF((PyObject *)self);
    return NULL;
}

static ucp_ext_list_request_attr_t ucx_py_request_query(PyObject *self)
{
    ucp_ext_list_request_attr_t attr = {
            .field_mask = UCP_EXT_LIST_REQUEST_ATTR_FIELD_RELEASED |
                          UCP_EXT_LIST_REQUEST_ATTR_FIELD_WAIT_TIME |
                          UCP_EXT_LIST_REQUEST_ATTR_FIELD_TRANSFER_TIME |
                          UCP_EXT_LIST_REQUEST_ATTR_FIELD_SEND};

    /* It fails only for an unknown field */
    (void)ucp_ext_list_request_query(UCX_PY_REQUEST(self)->handle, &attr);
    return attr;
}

static ucs_status_t ucx_py_request_status(PyObject *self)
{
    return ucp_ext_list_request_check_status(UCX_PY_REQUEST(self)->handle);
}

/* The collector must not break a cycle through arrays that are still in use */
static int ucx_py_request_traverse(PyObject *self, visitproc visit, void *arg)
{
    const ucx_py_owners_t *owners = UCX_PY_REQUEST(self)->owners;

    Py_VISIT(Py_TYPE(self));
    if ((owners != NULL) && ucx_py_request_query(self).is_released) {
        Py_VISIT(owners->list);
    }
    return 0;
}

static void ucx_py_request_dealloc(PyObject *self)
{
    ucx_py_owners_t *owners = UCX_PY_REQUEST(self)->owners;

    PyObject_GC_UnTrack(self);
    if ((owners != NULL) &&
        (ucp_ext_list_request_free(UCX_PY_REQUEST(self)->handle,
                                   ucx_py_request_released,
                                   owners) == UCS_OK)) {
        ucx_py_owners_free(owners);
    }
    ucx_py_free(self);
}

static PyObject *ucx_py_request_is_done(PyObject *self, PyObject *unused)
{
    const int is_done = (ucx_py_request_status(self) != UCS_INPROGRESS);

    if (ucx_py_request_query(self).is_released) {
        Py_CLEAR(UCX_PY_REQUEST(self)->owners->list);
    }
    return PyBool_FromLong(is_done);
}

static PyObject *ucx_py_request_wait(PyObject *self, PyObject *seconds)
{
    ucp_ext_list_wait_params_t params = {
            .field_mask = UCP_EXT_LIST_WAIT_PARAM_FIELD_TIMEOUT};
    double left = PyFloat_AsDouble(seconds);
    ucs_status_t status;

    if (PyErr_Occurred()) {
        return NULL;
    }
    if (!(left >= 0)) {
        return PyErr_Format(PyExc_ValueError,
                            "the timeout must be 0 or more seconds, not %S",
                            seconds);
    }

    for (const double deadline = UCX_PY_NOW() + left;;) {
        params.timeout = ucs_min(left, UCX_PY_WAIT_SLICE);
        UCX_PY_WITHOUT_GIL(status = ucp_ext_list_request_wait(
                                   UCX_PY_REQUEST(self)->handle, &params));
        if (status == UCS_ERR_REJECTED) {
            return ucx_py_check(status);
        }
        if ((status != UCS_INPROGRESS) ||
            ((left = deadline - UCX_PY_NOW()) <= 0)) {
            break;
        }
        if (PyErr_CheckSignals() < 0) {
            return NULL;
        }

        /* Only the first slice spins */
        params.field_mask |= UCP_EXT_LIST_WAIT_PARAM_FIELD_SPIN_TIME;
    }

    ucx_py_request_free_dropped();
    return ucx_py_request_is_done(self, NULL);
}

static PyObject *ucx_py_request_error_class(PyObject *self, PyObject *unused)
{
    const ucs_status_t status = ucx_py_request_status(self);

    return UCS_STATUS_IS_ERR(status) ? ucx_py_error_class(status) :
                                       Py_NewRef(Py_None);
}

static PyObject *ucx_py_request_result(PyObject *self, PyObject *unused)
{
    const ucs_status_t status = ucx_py_request_status(self);

    return ucx_py_check(UCS_STATUS_IS_ERR(status) ? status : UCS_OK);
}

static PyObject *ucx_py_request_times(PyObject *self, PyObject *unused)
{
    const ucp_ext_list_request_attr_t attr = ucx_py_request_query(self);

    return Py_BuildValue("dd", attr.wait_time, attr.transfer_time);
}

static PyObject *ucx_py_numbers(const int64_t *numbers, unsigned count)
{
    PyObject *tuple = (numbers != NULL) ? PyTuple_New(count) :
                                          Py_NewRef(Py_None);

    for (unsigned i = 0; (i < count) && (numbers != NULL) && (tuple != NULL);
         ++i) {
        PyObject *number = PyLong_FromLongLong(numbers[i]);

        if ((number == NULL) || (PyTuple_SetItem(tuple, i, number) < 0)) {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

static PyObject *ucx_py_request_description(PyObject *self, PyObject *unused)
{
    const ucp_ext_list_description_t send = ucx_py_request_query(self).send;
    PyObject *arrays                      = PyList_New(send.count);

    for (size_t i = 0; (i < send.count) && (arrays != NULL); ++i) {
        const ucp_ext_list_array_t *array = &send.arrays[i];
        PyObject *item                    = Py_BuildValue(
                                   "sNNKN", array->dtype,
                                   ucx_py_numbers(array->shape, array->ndim),
                                   ucx_py_numbers(array->strides, array->ndim),
                                   (unsigned long long)array->length,
                                   PyBool_FromLong(array->memory == UCP_EXT_LIST_MEMORY_CUDA));

        if ((item == NULL) || (PyList_SetItem(arrays, i, item) < 0)) {
            Py_CLEAR(arrays);
        }
    }
    return Py_BuildValue("y#N", send.header, (Py_ssize_t)send.header_length,
                         arrays);
}

static PyObject *ucx_py_request_withdraw(PyObject *self, PyObject *unused)
{
    ucs_status_t status;

    UCX_PY_WITHOUT_GIL(status = ucp_ext_list_request_withdraw(
                               UCX_PY_REQUEST(self)->handle));
    return ucx_py_check(status);
}

static PyObject *ucx_py_request_notify(PyObject *self, PyObject *eventfd)
{
    ucx_py_owners_t *owners = UCX_PY_REQUEST(self)->owners;
    const int fd = (eventfd != Py_None) ? PyObject_AsFileDescriptor(eventfd) :
                                          -1;
    ucs_status_t status;
    PyObject *previous;

    if (PyErr_Occurred()) {
        return NULL;
    }

    UCX_PY_WITHOUT_GIL(status = ucp_ext_list_request_notify(
                               UCX_PY_REQUEST(self)->handle, fd));
    if (status == UCS_OK) {
        previous        = owners->eventfd;
        owners->eventfd = Py_NewRef(eventfd);
        Py_XDECREF(previous);
    }
    return ucx_py_check(status);
}

static PyMethodDef ucx_py_request_methods[] = {
        {"is_done", ucx_py_request_is_done, METH_NOARGS, NULL},
        {"wait", ucx_py_request_wait, METH_O, NULL},
        {"error_class", ucx_py_request_error_class, METH_NOARGS, NULL},
        {"result", ucx_py_request_result, METH_NOARGS, NULL},
        {"times", ucx_py_request_times, METH_NOARGS, NULL},
        {"description", ucx_py_request_description, METH_NOARGS, NULL},
        {"withdraw", ucx_py_request_withdraw, METH_NOARGS, NULL},
        {"notify", ucx_py_request_notify, METH_O, NULL},
        {NULL},
};

ucx_py_class_t ucx_py_request_class = {
        .spec = UCX_PY_SPEC("Request", ucx_py_request_t,
                            Py_TPFLAGS_DISALLOW_INSTANTIATION |
                                    Py_TPFLAGS_HAVE_GC,
                            {Py_tp_traverse, ucx_py_request_traverse},
                            {Py_tp_dealloc, ucx_py_request_dealloc},
                            {Py_tp_methods, ucx_py_request_methods})};
