/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_H_
#define UCP_EXT_H_

#include <ucp/api/ucp.h>

#include <cuda.h>

BEGIN_C_DECLS

/**
 * UCP calls that take a CUDA stream. Each records an event on the stream and
 * returns, and the UCP operation starts once that event has passed. No call
 * waits for the stream or makes it wait. See ucp_ext(7).
 *
 * A stream argument may be NULL or CU_STREAM_LEGACY (the legacy stream) or
 * CU_STREAM_PER_THREAD (the calling thread's); these need a current context.
 * A stream that is being captured is refused with UCS_ERR_UNSUPPORTED.
 *
 * The library uses the UCX that the process has loaded. Without one that it
 * supports, the calls that create something fail with UCS_ERR_NO_ELEM.
 */

/** Waits for nothing, but keeps its place among the operations */
#define UCP_EXT_STREAM_NONE ((CUstream)-1)

typedef struct ucp_ext_waiter *ucp_ext_waiter_h;
typedef struct ucp_ext_worker *ucp_ext_worker_h;

/** The cause of this thread's latest failure. The next one overwrites it. */
const char *ucp_ext_last_error(void);


/* Counters */

enum ucp_ext_counters_field {
    UCP_EXT_COUNTERS_FIELD_WAITING         = UCS_BIT(0),
    UCP_EXT_COUNTERS_FIELD_WAITS           = UCS_BIT(1),
    UCP_EXT_COUNTERS_FIELD_CALLBACKS_ARMED = UCS_BIT(2),
    UCP_EXT_COUNTERS_FIELD_WAKEUPS         = UCS_BIT(3),
    UCP_EXT_COUNTERS_FIELD_QUERIES         = UCS_BIT(4)
};

typedef struct {
    uint64_t field_mask;      /**< The members to fill in */
    uint64_t waiting;         /**< Waits that have not completed */
    uint64_t waits;           /**< Waits in total; an idle stream needs none */
    uint64_t callbacks_armed; /**< Stream callbacks added by arming */
    uint64_t wakeups;         /**< Signals sent to the descriptor */
    uint64_t queries;         /**< Times that a wait's event was queried */
} ucp_ext_counters_t;


/* The waiter: callbacks for streams and events, with no UCP worker. Any thread
 * may call it at any time, also from its callbacks, except to destroy it. */

/**
 * @param status UCS_OK once the GPU has come that far, UCS_ERR_CANCELED if the
 *               waiter is destroyed first, or another error if CUDA failed.
 */
typedef void (*ucp_ext_waiter_callback_t)(void *arg, ucs_status_t status);

typedef struct {
    uint64_t field_mask; /**< No fields yet, so zero */
} ucp_ext_waiter_params_t;

/** @param params May be NULL. */
ucs_status_t ucp_ext_waiter_create(const ucp_ext_waiter_params_t *params,
                                   ucp_ext_waiter_h *waiter_p);

/** Calls the callback of every wait that is left. Does not wait for the GPU. */
void ucp_ext_waiter_destroy(ucp_ext_waiter_h waiter);

/**
 * Wait for the work that is in the stream now. The waits of one stream complete
 * in the order of their calls, if one thread progresses.
 *
 * @return UCS_INPROGRESS if a progress call will call the callback, once.
 *         UCS_OK if the work is already done, or an error: no callback then.
 */
ucs_status_t ucp_ext_waiter_add_stream(ucp_ext_waiter_h waiter, CUstream stream,
                                       ucp_ext_waiter_callback_t callback,
                                       void *arg);

/**
 * Wait for an event, which must be neither recorded again nor destroyed
 * until the callback. The calling thread needs a current context.
 */
ucs_status_t ucp_ext_waiter_add_event(ucp_ext_waiter_h waiter, CUevent event,
                                      ucp_ext_waiter_callback_t callback,
                                      void *arg);

/**
 * Query the next few streams and events, round robin.
 *
 * @return The number of callbacks that were called.
 */
unsigned ucp_ext_waiter_progress(ucp_ext_waiter_h waiter);

/** The descriptor to poll for reading. The waiter owns it. */
ucs_status_t ucp_ext_waiter_get_efd(ucp_ext_waiter_h waiter, int *fd_p);

/**
 * @return UCS_OK if the descriptor will become readable when there is
 *         something to progress, or UCS_ERR_BUSY if there already is.
 */
ucs_status_t ucp_ext_waiter_arm(ucp_ext_waiter_h waiter);

ucs_status_t ucp_ext_waiter_query(ucp_ext_waiter_h waiter,
                                  ucp_ext_counters_t *counters);


/* The worker. Threads may use it as the UCP worker's thread mode allows. */

enum ucp_ext_worker_params_field {
    UCP_EXT_WORKER_PARAM_FIELD_FLAGS = UCS_BIT(0)
};

enum ucp_ext_worker_flags {
    /** Operations on different streams keep no order, whatever their tags */
    UCP_EXT_WORKER_FLAG_UNORDERED = UCS_BIT(0)
};

typedef struct {
    uint64_t field_mask;
    uint64_t flags;
} ucp_ext_worker_params_t;

/** @param params May be NULL. */
ucs_status_t ucp_ext_worker_create(ucp_worker_h worker,
                                   const ucp_ext_worker_params_t *params,
                                   ucp_ext_worker_h *ext_p);

/**
 * Cancels the operations that have not started and the unmatched receives, and
 * removes the handlers. The other operations are UCP's to complete. Call it
 * before ucp_worker_destroy(), and not from a callback. Requests stay valid
 * until they are freed.
 */
void ucp_ext_worker_destroy(ucp_ext_worker_h ext);

/** In place of ucp_worker_progress() */
unsigned ucp_ext_worker_progress(ucp_ext_worker_h ext);

/** In place of ucp_worker_arm(). The descriptor stays the UCP worker's. */
ucs_status_t ucp_ext_worker_arm(ucp_ext_worker_h ext);

ucs_status_t ucp_ext_worker_query(ucp_ext_worker_h ext,
                                  ucp_ext_counters_t *counters);


/* Operations. They return as UCP's do: NULL, an error, or a request. A request
 * is for the ucp_ext_request_* calls alone, and has no room for the caller's
 * data, so UCP_OP_ATTR_FIELD_REQUEST is refused. `param` may be NULL. */

ucs_status_ptr_t ucp_ext_tag_send_nbx(ucp_ext_worker_h ext, ucp_ep_h ep,
                                      const void *buffer, size_t count,
                                      ucp_tag_t tag, CUstream stream,
                                      const ucp_request_param_t *param);

ucs_status_ptr_t ucp_ext_tag_recv_nbx(ucp_ext_worker_h ext, void *buffer,
                                      size_t count, ucp_tag_t tag,
                                      ucp_tag_t tag_mask, CUstream stream,
                                      const ucp_request_param_t *param);

ucs_status_ptr_t ucp_ext_am_send_nbx(ucp_ext_worker_h ext, ucp_ep_h ep,
                                     unsigned id, const void *header,
                                     size_t header_length, const void *buffer,
                                     size_t count, CUstream stream,
                                     const ucp_request_param_t *param);

/**
 * The handler may pass the data of any message, eager or rendezvous, to
 * ucp_ext_am_recv_data_nbx(), and then return UCS_OK or UCS_INPROGRESS alike.
 */
ucs_status_t
ucp_ext_worker_set_am_recv_handler(ucp_ext_worker_h ext,
                                   const ucp_am_handler_param_t *param);

/** Takes the descriptor over, unless it fails before it gets to UCP */
ucs_status_ptr_t ucp_ext_am_recv_data_nbx(ucp_ext_worker_h ext, void *data_desc,
                                          void *buffer, size_t count,
                                          CUstream stream,
                                          const ucp_request_param_t *param);

/** The key must live until the operation completes */
ucs_status_ptr_t ucp_ext_put_nbx(ucp_ext_worker_h ext, ucp_ep_h ep,
                                 const void *buffer, size_t count,
                                 uint64_t remote_addr, ucp_rkey_h rkey,
                                 CUstream stream,
                                 const ucp_request_param_t *param);

ucs_status_ptr_t ucp_ext_get_nbx(ucp_ext_worker_h ext, ucp_ep_h ep,
                                 void *buffer, size_t count,
                                 uint64_t remote_addr, ucp_rkey_h rkey,
                                 CUstream stream,
                                 const ucp_request_param_t *param);

/** Covers the endpoint's earlier operations that still wait for a stream */
ucs_status_ptr_t ucp_ext_ep_flush_nbx(ucp_ext_worker_h ext, ucp_ep_h ep,
                                      const ucp_request_param_t *param);

/** Like ucp_ext_ep_flush_nbx(), for every endpoint */
ucs_status_ptr_t ucp_ext_worker_flush_nbx(ucp_ext_worker_h ext,
                                          const ucp_request_param_t *param);

/**
 * Lets the endpoint's waiting operations start first, or with
 * UCP_EP_CLOSE_FLAG_FORCE cancels them. ucp_ext_request_cancel() ignores a
 * close.
 */
ucs_status_ptr_t ucp_ext_ep_close_nbx(ucp_ext_worker_h ext, ucp_ep_h ep,
                                      const ucp_request_param_t *param);


/* Requests */

enum ucp_ext_request_attr_field {
    UCP_EXT_REQUEST_ATTR_FIELD_STATUS        = UCS_BIT(0),
    UCP_EXT_REQUEST_ATTR_FIELD_WAIT_TIME     = UCS_BIT(1),
    UCP_EXT_REQUEST_ATTR_FIELD_TRANSFER_TIME = UCS_BIT(2),
    UCP_EXT_REQUEST_ATTR_FIELD_LENGTH        = UCS_BIT(3),
    UCP_EXT_REQUEST_ATTR_FIELD_SENDER_TAG    = UCS_BIT(4)
};

typedef struct {
    uint64_t field_mask; /**< The members to fill in */
    ucs_status_t status;
    double wait_time;     /**< Seconds from the call to the start, or so far */
    double transfer_time; /**< Seconds from the start to the end, or so far */
    size_t length;        /**< Bytes of a completed receive, else zero */
    ucp_tag_t sender_tag; /**< Of a completed tag receive, else zero */
} ucp_ext_request_attr_t;

/** UCS_INPROGRESS until the operation has completed */
ucs_status_t ucp_ext_request_check_status(void *request);

ucs_status_t ucp_ext_request_query(void *request, ucp_ext_request_attr_t *attr);

/**
 * An operation that has not started completes with UCS_ERR_CANCELED before
 * this returns. One that has is cancelled if UCP can: an unmatched receive.
 */
void ucp_ext_request_cancel(ucp_ext_worker_h ext, void *request);

/** The operation goes on, but its callback is not called any more */
void ucp_ext_request_free(void *request);


/* Channels put a transfer into a stream: later work there waits for it on the
 * GPU, and the host runs ahead. A channel joins two workers of one machine, and
 * its n-th send meets the n-th receive of the other end. CUDA has rules for
 * streams that wait: see ucp_ext_channel(7).
 *
 * One thread at a time may use a channel, as the UCP worker's thread mode
 * allows. Any thread may abort it or check its status, at any time. */

typedef struct ucp_ext_channel *ucp_ext_channel_h;
typedef struct ucp_ext_transfer *ucp_ext_transfer_h;

typedef struct {
    uint64_t field_mask; /**< No fields yet, so zero */
} ucp_ext_channel_params_t;

/**
 * Make one end of a channel, for the current CUDA context. Destroy it before
 * that context and before the endpoint.
 *
 * @param params May be NULL.
 */
ucs_status_t ucp_ext_channel_create(ucp_context_h context, ucp_ep_h ep,
                                    const ucp_ext_channel_params_t *params,
                                    ucp_ext_channel_h *channel_p);

/** The bytes to carry to the other end. The channel owns them. */
ucs_status_t ucp_ext_channel_get_address(ucp_ext_channel_h channel,
                                         const void **address_p,
                                         size_t *length_p);

/**
 * @return UCS_INPROGRESS until the other end has called it too, so call again.
 *         UCS_ERR_UNREACHABLE, at both ends, if no channel can join them.
 */
ucs_status_t ucp_ext_channel_connect(ucp_ext_channel_h channel,
                                     const void *address, size_t length);

/**
 * A failed channel releases its streams without the data. So call this after
 * synchronizing, before you trust a result.
 *
 * @return UCS_OK, UCS_INPROGRESS while a stream has yet to pass a send or a
 *         receive, or the reason why the channel has failed.
 */
ucs_status_t ucp_ext_channel_check_status(ucp_ext_channel_h channel);

/** Fails both ends with UCS_ERR_CANCELED. No buffer is written afterwards. */
void ucp_ext_channel_abort(ucp_ext_channel_h channel);

/** Aborts unfinished transfers. May wait for the GPU, as cuMemFree() does. */
void ucp_ext_channel_destroy(ucp_ext_channel_h channel);

/**
 * These two wait neither for the GPU nor for the peer. The stream waits until
 * the other end's stream has reached the matching call, and the data has moved.
 *
 * @return UCS_ERR_NO_RESOURCE if too many are under way, or UCS_ERR_UNSUPPORTED
 *         for a capturing stream and for memory that a channel cannot share:
 *         see ucp_ext_channel(7). The call then has no effect.
 */
ucs_status_t ucp_ext_send_enqueue(ucp_ext_channel_h channel, const void *buffer,
                                  size_t length, CUstream stream);

ucs_status_t ucp_ext_recv_enqueue(ucp_ext_channel_h channel, void *buffer,
                                  size_t length, CUstream stream);

/**
 * The enqueues of this thread between these two calls, which must name one
 * stream, are enqueued at the second, so that two groups which hold each
 * other's halves cannot deadlock. Their copies run one after the other.
 */
ucs_status_t ucp_ext_group_begin(void);

/** @return UCS_ERR_NO_RESOURCE drops the whole group, with no effect. */
ucs_status_t ucp_ext_group_end(void);

/**
 * Make a persistent transfer, which can run many times, also in a CUDA graph.
 * The n-th persistent send meets the n-th persistent receive. The transfer
 * lasts until it or its channel is freed, and so must the buffer.
 */
ucs_status_t ucp_ext_send_init(ucp_ext_channel_h channel, const void *buffer,
                               size_t length, ucp_ext_transfer_h *transfer_p);

ucs_status_t ucp_ext_recv_init(ucp_ext_channel_h channel, void *buffer,
                               size_t length, ucp_ext_transfer_h *transfer_p);

/** @return UCS_INPROGRESS until the other end has made its half. */
ucs_status_t ucp_ext_transfer_pair(ucp_ext_transfer_h transfer);

/**
 * Put a paired transfer into a stream, which may be capturing. Both ends must
 * run it equally often, and one run after the other.
 */
ucs_status_t ucp_ext_transfer_enqueue(ucp_ext_transfer_h transfer,
                                      CUstream stream);

/**
 * Free this end's half. All its runs must have completed, and no graph that
 * holds it may be launched again. It may wait for the GPU, as
 * ucp_ext_channel_destroy() does.
 */
void ucp_ext_transfer_free(ucp_ext_transfer_h transfer);

END_C_DECLS

#endif
