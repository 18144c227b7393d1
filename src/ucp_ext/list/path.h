/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_PATH_H_
#define UCP_EXT_LIST_PATH_H_

/* The file at a listener's path. It is private to the user, and counts only
 * while its listener holds a lock on it, which a death gives up. */

#include "types.h"

/* What the file holds */
typedef struct {
    char magic[8];
    uint64_t listener_id; /* Not zero */
    char address[];       /* Its worker's */
} ucp_ext_list_notice_t;

typedef struct {
    ucs_list_link_t link;
    int fd;
    char *name; /* Absolute, as the program may change its directory */
} ucp_ext_list_path_t;

/* Guards the list of all paths. Its holder takes no other lock. */
extern pthread_mutex_t ucp_ext_list_paths_lock;

/* A failure is UCS_ERR_IO_ERROR with errno, or a lack of memory */
ucs_status_t ucp_ext_list_path_publish(ucp_ext_list_path_t *path,
                                       const char *name, uint64_t listener_id,
                                       const void *address, size_t length);

void ucp_ext_list_path_remove(ucp_ext_list_path_t *path);

/* Gives a notice to free(), and the length of its address. Fails as above, or
 * with UCS_ERR_TIMED_OUT if nobody listens there. */
ucs_status_t ucp_ext_list_path_read(const char *name,
                                    ucp_ext_list_notice_t **notice_p,
                                    size_t *length_p);

/* A forked child's copies of the descriptors would keep the locks */
void ucp_ext_list_paths_in_child(void)
        UCX_CUDA_REQUIRES(ucp_ext_list_paths_lock);

#endif
