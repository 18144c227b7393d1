/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_COLL_H_
#define UCP_EXT_COLL_H_

#include "ucp_ext_list.h"

BEGIN_C_DECLS

/**
 * Collectives among ranks that are each other's list peers. See
 * ucp_ext_coll(7).
 *
 * Any thread may make any call. One that returns an error leaves its cause in
 * ucp_ext_last_error(). In a forked child, calls on the parent's handles fail
 * with UCS_ERR_REJECTED or do nothing.
 */

#define UCP_EXT_COLL_MAX_RANKS 128

/** How many tags of each rank a group takes */
#define UCP_EXT_COLL_NUM_TAGS 2

typedef struct ucp_ext_coll_group *ucp_ext_coll_group_h;
typedef struct ucp_ext_coll_request *ucp_ext_coll_request_h;


/* Groups */

typedef struct {
    /** All of one worker. The rank's own is not used, and may be NULL. */
    ucp_ext_list_peer_h peer;

    /** The first of the tags under which the rank receives for this group.
     * Nothing else may be sent to it under those, not even by a later group. */
    uint64_t tag;
    unsigned label; /**< Errors call it "rank LABEL" */
} ucp_ext_coll_member_t;

enum ucp_ext_coll_group_params_field {
    UCP_EXT_COLL_GROUP_PARAM_FIELD_MEMBERS = UCS_BIT(0), /**< Required */
    UCP_EXT_COLL_GROUP_PARAM_FIELD_NAME    = UCS_BIT(1),
    UCP_EXT_COLL_GROUP_PARAM_FIELD_TIMEOUT = UCS_BIT(2)
};

typedef struct {
    uint64_t field_mask;
    const ucp_ext_coll_member_t *members; /**< By rank, with the next two */
    unsigned size;
    unsigned rank;
    const char *name; /**< For errors */
    double timeout;   /**< Seconds to wait for a rank. No limit by default. */
} ucp_ext_coll_group_params_t;

/** All ranks call it, and it waits for them. The group keeps its peers. */
ucs_status_t
ucp_ext_coll_group_create(const ucp_ext_coll_group_params_t *params,
                          ucp_ext_coll_group_h *group_p);

/**
 * @return UCS_OK, or UCS_ERR_CONNECTION_RESET if the group has failed or is
 *         closed, or if that rank has closed it or died.
 */
ucs_status_t ucp_ext_coll_group_check_status(ucp_ext_coll_group_h group,
                                             unsigned rank);

/**
 * Fail this rank's unfinished requests, and give back what the group holds. Do
 * so before closing the worker. It may be called again.
 *
 * @param reason Fails the group on all ranks, with this text. With NULL, they
 *               can still end the collectives that this rank has ended.
 */
void ucp_ext_coll_group_close(ucp_ext_coll_group_h group, const char *reason);

/** Give up the handle, after closing the group if it is open */
void ucp_ext_coll_group_destroy(ucp_ext_coll_group_h group);

/**
 * Close every group, and end the thread that runs collectives. exit() calls
 * this, before it closes the workers.
 */
void ucp_ext_coll_shutdown(void);

/**
 * Name what this process does now, such as a receive. A rank that times out
 * waiting for it reports the text. Each collective replaces it with its own.
 */
void ucp_ext_coll_set_last_call(const char *text);


/* Collectives. For each of its items, a rank gives these arrays: */

typedef enum {
    UCP_EXT_COLL_BARRIER,    /**< None, and it has no items */
    UCP_EXT_COLL_BROADCAST,  /**< An input at the root, and an output */
    UCP_EXT_COLL_REDUCE,     /**< An input, and an output at the root */
    UCP_EXT_COLL_ALL_REDUCE, /**< An input and an output */
    UCP_EXT_COLL_GATHER,     /**< An input; at the root, an output per rank */
    UCP_EXT_COLL_ALL_GATHER, /**< An input, and an output per rank */
    UCP_EXT_COLL_SCATTER,    /**< At the root, an input per rank; an output */
    UCP_EXT_COLL_REDUCE_SCATTER, /**< An input per rank, and an output */
    UCP_EXT_COLL_ALL_TO_ALL,     /**< An input and an output per rank */
    UCP_EXT_COLL_NUM_KINDS
} ucp_ext_coll_kind_t;

typedef enum {
    UCP_EXT_COLL_SUM,
    UCP_EXT_COLL_AVG,
    UCP_EXT_COLL_PRODUCT,
    UCP_EXT_COLL_MIN,
    UCP_EXT_COLL_MAX,
    UCP_EXT_COLL_BAND,
    UCP_EXT_COLL_BOR,
    UCP_EXT_COLL_BXOR,
    UCP_EXT_COLL_NUM_OPS
} ucp_ext_coll_op_t;

/**
 * A contiguous array. Those that meet must agree in length, dtype and shape,
 * apart from dimensions of size 1.
 */
typedef struct {
    void *buffer;
    size_t length; /**< In bytes */
    int is_on_gpu;
    unsigned ndim;        /**< May be zero */
    const int64_t *shape; /**< `ndim` extents */
    const char *dtype;    /**< As "float32". Any name can be moved. */
} ucp_ext_coll_array_t;

enum ucp_ext_coll_params_field {
    UCP_EXT_COLL_PARAM_FIELD_STREAM = UCS_BIT(
            0), /**< Required for GPU arrays */
    UCP_EXT_COLL_PARAM_FIELD_CONTEXT = UCS_BIT(1),
    UCP_EXT_COLL_PARAM_FIELD_TIMEOUT = UCS_BIT(2),
    UCP_EXT_COLL_PARAM_FIELD_FLAGS   = UCS_BIT(3)
};

enum ucp_ext_coll_flags {
    /** The call does not match one of another rank's that has GPU arrays */
    UCP_EXT_COLL_FLAG_HOST_ONLY = UCS_BIT(0),

    /** The caller has scaled its inputs. All ranks must say so, or none. */
    UCP_EXT_COLL_FLAG_PREMUL = UCS_BIT(1)
};

typedef struct {
    uint64_t field_mask;

    /* These have no field, and are always read */
    ucp_ext_coll_kind_t kind;
    ucp_ext_coll_op_t op;               /**< If the kind reduces */
    unsigned root;                      /**< If the kind has one */
    const ucp_ext_coll_array_t *inputs; /**< Item after item */
    size_t num_inputs;
    const ucp_ext_coll_array_t *outputs;
    size_t num_outputs;

    CUstream stream;   /**< The collective follows the work that is in it now */
    CUcontext context; /**< Of the stream and the arrays. The current by
                          default. */
    double timeout;    /**< The group's by default */
    unsigned flags;
} ucp_ext_coll_params_t;

/**
 * Queue a collective. It waits for no rank or stream, and keeps nothing of
 * `params` but the buffers. After a failure there is no request, and the other
 * ranks have seen nothing.
 *
 * @return UCS_ERR_INVALID_PARAM for arrays that do not suit the collective,
 *         UCS_ERR_ALREADY_EXISTS if an output overlaps an input other than as
 *         its exact replacement, UCS_ERR_UNSUPPORTED for a capturing stream, or
 *         UCS_ERR_CONNECTION_RESET if the group has failed or is closed.
 */
ucs_status_t ucp_ext_coll_start(ucp_ext_coll_group_h group,
                                const ucp_ext_coll_params_t *params,
                                ucp_ext_coll_request_h *request_p);


/* A request is *done* when its status is final, and *released* when nothing
 * touches its buffers any more. One that succeeds is both at once. */

/**
 * Run the group until the request is done, or for `timeout` seconds, which may
 * be zero or infinite. That cancels nothing.
 *
 * @return UCS_INPROGRESS until the request is done. Then UCS_OK,
 *         UCS_ERR_INVALID_PARAM if the ranks' calls differ, UCS_ERR_TIMED_OUT,
 *         or UCS_ERR_CONNECTION_RESET if the group has failed otherwise.
 */
ucs_status_t ucp_ext_coll_request_wait(ucp_ext_coll_request_h request,
                                       double timeout);

enum ucp_ext_coll_request_attr_field {
    UCP_EXT_COLL_REQUEST_ATTR_FIELD_RELEASED = UCS_BIT(0),
    UCP_EXT_COLL_REQUEST_ATTR_FIELD_REASON   = UCS_BIT(1)
};

typedef struct {
    uint64_t field_mask; /**< The members to fill in */
    int is_released;
    const char *reason; /**< Empty, or why it failed. The request owns it. */
} ucp_ext_coll_request_attr_t;

/**
 * It takes no lock.
 *
 * @return The request's status.
 */
ucs_status_t ucp_ext_coll_request_query(ucp_ext_coll_request_h request,
                                        ucp_ext_coll_request_attr_t *attr);

/** Runs on any thread, under no lock. It holds other collectives up. */
typedef void (*ucp_ext_coll_callback_t)(void *arg);

/**
 * @return UCS_INPROGRESS: the callback comes once, when the request is done.
 *         UCS_OK: it is done already, and there is no callback.
 *         UCS_ERR_ALREADY_EXISTS: it has a callback.
 */
ucs_status_t ucp_ext_coll_request_notify(ucp_ext_coll_request_h request,
                                         ucp_ext_coll_callback_t callback,
                                         void *arg);

/** Give up the handle. The collective goes on. */
void ucp_ext_coll_request_free(ucp_ext_coll_request_h request);

END_C_DECLS

#endif
