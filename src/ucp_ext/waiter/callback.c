/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "callback.h"

#include <ucs/sys/math.h>

#include <stdlib.h>

/* The default and the limit of CUDA_DEVICE_MAX_CONNECTIONS */
#define UCP_EXT_DEFAULT_HARDWARE_QUEUES 8
#define UCP_EXT_MAX_HARDWARE_QUEUES     32L

struct ucp_ext_alarm {
    ucp_ext_bell_t *bell;
    atomic_int is_pending;
    atomic_uint refs; /* The lane and the callback */
};

static atomic_long ucp_ext_num_alarms;

ucs_status_t ucp_ext_bell_create(ucp_worker_h worker, ucp_ext_bell_t **bell_p)
{
    ucp_ext_bell_t *bell = malloc(sizeof(*bell));

    if (bell == NULL) {
        ucs_error("no memory for a waiter");
        return UCS_ERR_NO_MEMORY;
    }

    *bell = (ucp_ext_bell_t){.lock     = PTHREAD_MUTEX_INITIALIZER,
                             .worker   = worker,
                             .event.fd = -1,
                             .refs     = 1};
    if ((worker == NULL) && (ucx_cuda_eventfd_open(&bell->event) != UCS_OK)) {
        free(bell);
        return UCS_ERR_IO_ERROR;
    }

    *bell_p = bell;
    return UCS_OK;
}

void ucp_ext_bell_ring(ucp_ext_bell_t *bell)
{
    pthread_mutex_lock(&bell->lock);
    ++bell->num_rings;
    if (bell->worker != NULL) {
        /* It takes no lock, and logs its own failure */
        (void)ucp_worker_signal(bell->worker);
    } else if (bell->event.fd >= 0) {
        ucx_cuda_eventfd_signal(&bell->event);
    }
    pthread_mutex_unlock(&bell->lock);
}

static void ucp_ext_bell_release(ucp_ext_bell_t *bell)
{
    if (--bell->refs == 0) {
        free(bell);
    }
}

void ucp_ext_bell_close(ucp_ext_bell_t *bell)
{
    pthread_mutex_lock(&bell->lock);
    if (bell->event.fd >= 0) {
        ucx_cuda_eventfd_close(&bell->event);
    }
    bell->worker = NULL;
    pthread_mutex_unlock(&bell->lock);
    ucp_ext_bell_release(bell);
}

int ucp_ext_alarm_is_pending(const ucp_ext_alarm_t *alarm)
{
    return (alarm != NULL) && alarm->is_pending;
}

void ucp_ext_alarm_release(ucp_ext_alarm_t *alarm)
{
    if ((alarm != NULL) && (--alarm->refs == 0)) {
        ucp_ext_bell_release(alarm->bell);
        free(alarm);
    }
}

/* Unlike a host function, a stream callback also runs after a CUDA error */
static void CUDA_CB ucp_ext_alarm_callback(CUstream helper, CUresult result,
                                           void *arg)
{
    ucp_ext_alarm_t *alarm = arg;

    --ucp_ext_num_alarms;
    alarm->is_pending = 0;
    ucp_ext_bell_ring(alarm->bell);
    ucp_ext_alarm_release(alarm);
}

/* Each alarm blocks one of the GPU's hardware queues until its event passes.
 * With all of them blocked, every stream of the program would stall. */
static long ucp_ext_max_alarms(void)
{
    const char *setting = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    const long queues   = (setting != NULL) ? strtol(setting, NULL, 10) :
                                              UCP_EXT_DEFAULT_HARDWARE_QUEUES;

    return ucs_min(queues, UCP_EXT_MAX_HARDWARE_QUEUES) / 2;
}

/* On the program's own stream, the callback would hold later work up */
static ucs_status_t ucp_ext_alarm_enqueue(ucp_ext_alarm_t *alarm,
                                          const ucp_ext_wait_t *wait)
{
    ucx_cuda_scope_t scope;
    ucs_status_t status;
    CUstream helper;

    status = ucp_ext_context_enter(wait->context, &scope);
    if (status != UCS_OK) {
        return status;
    }

    status = UCX_CUDA_TRY(cuStreamCreate, &helper, CU_STREAM_NON_BLOCKING);
    if (status != UCS_OK) {
        goto out_leave;
    }

    status = UCX_CUDA_TRY(cuStreamWaitEvent, helper, wait->event, 0);
    if (status == UCS_OK) {
        status = UCX_CUDA_TRY(cuStreamAddCallback, helper,
                              ucp_ext_alarm_callback, alarm, 0);
    }

    /* The driver keeps it until its work is done */
    UCX_CUDA_CLEANUP(cuStreamDestroy, helper);
out_leave:
    ucx_cuda_leave(&scope);
    return status;
}

ucs_status_t ucp_ext_alarm_set(ucp_ext_bell_t *bell, const ucp_ext_wait_t *wait,
                               ucp_ext_alarm_t **alarm_p)
{
    ucs_status_t status = UCS_ERR_NO_RESOURCE;
    ucp_ext_alarm_t *alarm;

    if ((++ucp_ext_num_alarms > ucp_ext_max_alarms()) ||
        ((alarm = malloc(sizeof(*alarm))) == NULL)) {
        goto err_uncount;
    }

    *alarm = (ucp_ext_alarm_t){.bell = bell, .is_pending = 1, .refs = 2};
    ++bell->refs;
    status = ucp_ext_alarm_enqueue(alarm, wait);
    if (status != UCS_OK) {
        goto err_free;
    }

    *alarm_p = alarm;
    return UCS_OK;

err_free:
    --bell->refs;
    free(alarm);
err_uncount:
    --ucp_ext_num_alarms;
    return status;
}
