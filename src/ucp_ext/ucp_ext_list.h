/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_H_
#define UCP_EXT_LIST_H_

#include "ucp_ext.h"

BEGIN_C_DECLS

/**
 * List transfers move lists of host and GPU arrays between workers that were
 * started apart. See ucp_ext_list(7).
 *
 * Any thread may make any call, and handles may be given up in any order. A
 * call that returns an error leaves its cause in ucp_ext_last_error(), and logs
 * it only if an argument is NULL or out of range.
 *
 * In a forked child, calls on the parent's handles fail with UCS_ERR_REJECTED
 * or do nothing, except that a request can still be queried.
 */

#define UCP_EXT_LIST_MAX_ARRAYS (1U << 24)
#define UCP_EXT_LIST_MAX_DIMS   64U
#define UCP_EXT_LIST_MAX_HEADER (1U << 24)

typedef struct ucp_ext_list_worker *ucp_ext_list_worker_h;
typedef struct ucp_ext_list_listener *ucp_ext_list_listener_h;
typedef struct ucp_ext_list_peer *ucp_ext_list_peer_h;
typedef struct ucp_ext_list_request *ucp_ext_list_request_h;


/* A worker has a UCP context and worker of its own, and a thread that
 * progresses them. */

typedef struct {
    uint64_t field_mask; /**< No fields yet, so zero */
} ucp_ext_list_worker_params_t;

/** @param params May be NULL. */
ucs_status_t
ucp_ext_list_worker_create(const ucp_ext_list_worker_params_t *params,
                           ucp_ext_list_worker_h *worker_p);

/** The bytes to carry to a peer. They last until the worker is destroyed. */
ucs_status_t ucp_ext_list_worker_get_address(ucp_ext_list_worker_h worker,
                                             const void **address_p,
                                             size_t *length_p);

/**
 * Close every listener and peer, and wait for up to 5 s for the other sides to
 * answer. Data that they send later is dropped. It may be called again.
 *
 * @return UCS_OK if every request is released, or UCS_INPROGRESS if the
 *         worker's thread goes on waiting.
 */
ucs_status_t ucp_ext_list_worker_close(ucp_ext_list_worker_h worker);

/** Give up the handle, after closing the worker if it is open */
void ucp_ext_list_worker_destroy(ucp_ext_list_worker_h worker);

/**
 * Close every open worker, and end all workers' threads. A request that is not
 * released by then never is. exit() calls this, so only a program that frees
 * arrays or shuts CUDA down before that needs to.
 */
void ucp_ext_list_shutdown(void);


/* Peers */

enum ucp_ext_list_peer_params_field {
    UCP_EXT_LIST_PEER_PARAM_FIELD_ADDRESS = UCS_BIT(0), /**< This or the path */
    UCP_EXT_LIST_PEER_PARAM_FIELD_PATH    = UCS_BIT(1),
    UCP_EXT_LIST_PEER_PARAM_FIELD_TIMEOUT = UCS_BIT(2)
};

typedef struct {
    uint64_t field_mask;
    const void *address; /**< The other worker's, with its length */
    size_t address_length;
    const char *path; /**< Where the other worker listens */
    double timeout;   /**< Seconds to wait until one does. Zero by default. */
} ucp_ext_list_peer_params_t;

/**
 * Connect to a worker. If it is named by its address, it must connect to this
 * one too. The call waits neither for that nor for an accept. While the peer is
 * open, another call returns the same handle. Each call that succeeds needs its
 * ucp_ext_list_peer_free().
 *
 * @return UCS_ERR_INVALID_PARAM for a damaged or incompatible address,
 *         UCS_ERR_CONNECTION_RESET if this worker is closed or cannot reach it,
 *         UCS_ERR_TIMED_OUT if nobody listens at the path, or UCS_ERR_IO_ERROR,
 *         with errno, if the file there is not for us to read.
 */
ucs_status_t ucp_ext_list_peer_connect(ucp_ext_list_worker_h worker,
                                       const ucp_ext_list_peer_params_t *params,
                                       ucp_ext_list_peer_h *peer_p);

/** @return UCS_OK while it is open, and then UCS_ERR_CONNECTION_RESET. */
ucs_status_t ucp_ext_list_peer_check_status(ucp_ext_list_peer_h peer);

/**
 * Fail the peer's unfinished requests, on both sides. Both may connect again.
 *
 * @param reason The text of those failures. May be NULL.
 */
ucs_status_t ucp_ext_list_peer_close(ucp_ext_list_peer_h peer,
                                     const char *reason);

/** Give up the handle. An open peer stays open, and its transfers go on. */
void ucp_ext_list_peer_free(ucp_ext_list_peer_h peer);


/* A listener takes the connections of workers that know only a path */

/**
 * Create a file that only this user can read, or take over the one that an
 * earlier listener has left.
 *
 * @return UCS_ERR_IO_ERROR, with errno, which is EADDRINUSE if a listener lives
 *         there and EEXIST for any other file.
 */
ucs_status_t ucp_ext_list_listener_create(ucp_ext_list_worker_h worker,
                                          const char *path,
                                          ucp_ext_list_listener_h *listener_p);

/**
 * Take the oldest client's peer, which needs its ucp_ext_list_peer_free().
 *
 * @param timeout Seconds to wait for one. May be zero or INFINITY.
 * @return UCS_ERR_TIMED_OUT, or UCS_ERR_CONNECTION_RESET once it is closed.
 */
ucs_status_t ucp_ext_list_listener_accept(ucp_ext_list_listener_h listener,
                                          double timeout,
                                          ucp_ext_list_peer_h *peer_p);

/** A descriptor to poll, which is readable while an accept would not wait */
ucs_status_t ucp_ext_list_listener_get_efd(ucp_ext_list_listener_h listener,
                                           int *fd_p);

/** Remove the file, and close the peers that have not been accepted */
ucs_status_t ucp_ext_list_listener_close(ucp_ext_list_listener_h listener);

/** Give up the handle, after closing the listener if it is open */
void ucp_ext_list_listener_destroy(ucp_ext_list_listener_h listener);


/* Sends and receives */

typedef enum {
    UCP_EXT_LIST_MEMORY_UNKNOWN, /**< The driver is asked */
    UCP_EXT_LIST_MEMORY_HOST,
    UCP_EXT_LIST_MEMORY_CUDA /**< Refused unless CUDA knows the memory */
} ucp_ext_list_memory_t;

/**
 * An array. All members after `length` may be zero. A sent array and
 * the one that receives it must agree in length, dtype and shape.
 */
typedef struct {
    void *buffer;  /**< The first element */
    size_t length; /**< The bytes of all its elements */
    ucp_ext_list_memory_t memory;
    unsigned ndim;        /**< With fewer than two, any shape matches */
    const int64_t *shape; /**< `ndim` extents */
    const char *dtype;    /**< As "float32". NULL, "" and "uint8" match any. */

    /** Bytes from one element to the next in each dimension, of any sign. NULL
     * for C order. The two sides' may differ. */
    const int64_t *strides;

    /** If both lists have names, those pair the arrays, in any order */
    const char *name;
} ucp_ext_list_array_t;

enum ucp_ext_list_params_field {
    UCP_EXT_LIST_PARAM_FIELD_TAG     = UCS_BIT(0),
    UCP_EXT_LIST_PARAM_FIELD_STREAMS = UCS_BIT(1), /**< Not for a probe */
    UCP_EXT_LIST_PARAM_FIELD_HEADER  = UCS_BIT(2), /**< For a send */
    UCP_EXT_LIST_PARAM_FIELD_PROBE   = UCS_BIT(3)  /**< For a receive */
};

typedef struct {
    uint64_t field_mask;
    uint64_t tag; /**< Zero by default */

    /** The transfer follows the work that is in these now. None by default. */
    const CUstream *streams;
    size_t num_streams;

    /** The program's own bytes. A send that has any must meet a probe. */
    const void *header;
    size_t header_length;

    /** Receive the send that this one holds, whatever the tag */
    ucp_ext_list_request_h probe;
} ucp_ext_list_params_t;

/**
 * A send meets the peer's oldest receive of the same tag. Neither call waits,
 * and neither keeps `arrays` or `params`, which may be NULL. After a failure
 * there is no request, and nothing touches the buffers.
 *
 * @return UCS_ERR_INVALID_PARAM for arrays that cannot be moved,
 *         UCS_ERR_CONNECTION_RESET for a closed peer, or UCS_ERR_UNSUPPORTED
 *         for a capturing stream or a UCX without CUDA.
 */
ucs_status_t ucp_ext_list_send(ucp_ext_list_peer_h peer,
                               const ucp_ext_list_array_t *arrays, size_t count,
                               const ucp_ext_list_params_t *params,
                               ucp_ext_list_request_h *request_p);

ucs_status_t ucp_ext_list_recv(ucp_ext_list_peer_h peer,
                               const ucp_ext_list_array_t *arrays, size_t count,
                               const ucp_ext_list_params_t *params,
                               ucp_ext_list_request_h *request_p);

/** A send as its probe sees it. The probe owns all of it. */
typedef struct {
    /** Give each a buffer of its length, and it can receive the sent one */
    const ucp_ext_list_array_t *arrays;
    size_t count;
    const void *header;
    size_t header_length;
} ucp_ext_list_description_t;

/**
 * Meet a send as a receive would, in order to learn what it carries. The probe
 * is then done, and holds the send until a receive names the probe, a reject
 * fails the send, or the probe's cancel gives it back.
 */
ucs_status_t ucp_ext_list_probe(ucp_ext_list_peer_h peer,
                                const ucp_ext_list_params_t *params,
                                ucp_ext_list_request_h *probe_p);

/** Fail the send that the probe holds, with UCS_ERR_INVALID_PARAM */
ucs_status_t ucp_ext_list_reject(ucp_ext_list_peer_h peer,
                                 ucp_ext_list_request_h probe,
                                 const char *reason);


/* A request is *done* when its status is final, and *released* when nothing
 * touches its buffers any more. One that succeeds is both at once, unless its
 * peer closes just then. One that fails is released later, when the other
 * side's copies have ended. */

enum ucp_ext_list_request_attr_field {
    UCP_EXT_LIST_REQUEST_ATTR_FIELD_RELEASED      = UCS_BIT(0),
    UCP_EXT_LIST_REQUEST_ATTR_FIELD_WAIT_TIME     = UCS_BIT(1),
    UCP_EXT_LIST_REQUEST_ATTR_FIELD_TRANSFER_TIME = UCS_BIT(2),
    UCP_EXT_LIST_REQUEST_ATTR_FIELD_REASON        = UCS_BIT(3),
    UCP_EXT_LIST_REQUEST_ATTR_FIELD_SEND          = UCS_BIT(4)
};

/** All are zero or empty until the request is done */
typedef struct {
    uint64_t field_mask; /**< The members to fill in */
    int is_released;
    double wait_time;     /**< Seconds from the call to the transfer's start */
    double transfer_time; /**< Seconds from there to the end */
    const char *reason;   /**< Why it failed. The request owns the text. */
    ucp_ext_list_description_t send; /**< What a probe has met */
} ucp_ext_list_request_attr_t;

enum ucp_ext_list_wait_params_field {
    UCP_EXT_LIST_WAIT_PARAM_FIELD_TIMEOUT   = UCS_BIT(0),
    UCP_EXT_LIST_WAIT_PARAM_FIELD_SPIN_TIME = UCS_BIT(1)
};

typedef struct {
    uint64_t field_mask;
    double timeout;   /**< Seconds in all. No limit by default. */
    double spin_time; /**< Seconds before it sleeps. 0.01 by default. */
} ucp_ext_list_wait_params_t;

/** Runs on any thread, and must neither block nor call libucp_ext */
typedef void (*ucp_ext_list_release_callback_t)(void *arg);

/**
 * Like ucp_ext_list_request_query(), it takes no lock.
 *
 * @return UCS_INPROGRESS until the request is done. Then UCS_OK,
 *         UCS_ERR_INVALID_PARAM if the two lists do not match,
 *         UCS_ERR_CANCELED if it was withdrawn, or UCS_ERR_CONNECTION_RESET if
 *         the peer has closed or died.
 */
ucs_status_t ucp_ext_list_request_check_status(ucp_ext_list_request_h request);

ucs_status_t ucp_ext_list_request_query(ucp_ext_list_request_h request,
                                        ucp_ext_list_request_attr_t *attr);

/**
 * Progress the worker, and then sleep, until the request is done. A timeout
 * cancels nothing.
 *
 * @param params May be NULL.
 * @return The request's status, which is UCS_INPROGRESS after a timeout.
 */
ucs_status_t
ucp_ext_list_request_wait(ucp_ext_list_request_h request,
                          const ucp_ext_list_wait_params_t *params);

/**
 * Name an eventfd to write when the request becomes done, or none with -1.
 * Check the status afterwards. Keep the descriptor open until another is named,
 * or ucp_ext_list_request_free() has reported the release.
 */
ucs_status_t ucp_ext_list_request_notify(ucp_ext_list_request_h request,
                                         int fd);

/**
 * Withdraw the request, or close the peer if its transfer has started. It does
 * not wait, and a send is done only once the other side has answered. To give
 * up on that answer, close the peer.
 */
ucs_status_t ucp_ext_list_request_cancel(ucp_ext_list_request_h request);

/** The same, except that a transfer that has started runs to its end */
ucs_status_t ucp_ext_list_request_withdraw(ucp_ext_list_request_h request);

/**
 * Give up the handle. The transfer goes on. It takes no lock.
 *
 * @param callback May be NULL.
 * @return UCS_OK: the request is released, and there is no callback.
 *         UCS_INPROGRESS: the callback comes once, after the release.
 */
ucs_status_t ucp_ext_list_request_free(ucp_ext_list_request_h request,
                                       ucp_ext_list_release_callback_t callback,
                                       void *arg);

END_C_DECLS

#endif
