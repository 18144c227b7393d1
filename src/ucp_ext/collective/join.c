/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "join.h"

#include <common/local_socket.h>
#include <common/shared_memory.h>
#include <ucp_ext/list/error.h>

#include <math.h>
#include <stdlib.h>
#include <sys/random.h>

#define UCP_EXT_COLL_SOCKET_PREFIX "ucp_ext-group"
#define UCP_EXT_COLL_SOCKET_TYPE   (SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK)

/* Gives each rank every rank's word. A failed collective may
 * still touch the words, so they are the group's. */
static ucs_status_t ucp_ext_coll_join_swap(ucp_ext_coll_group_t *group,
                                           uint64_t own)
{
    const ucp_ext_coll_array_t words   = {.buffer = group->addresses,
                                          .length = group->size * sizeof(own),
                                          .dtype  = "uint64"};
    const ucp_ext_coll_params_t params = {.kind       = UCP_EXT_COLL_ALL_REDUCE,
                                          .op         = UCP_EXT_COLL_SUM,
                                          .inputs     = &words,
                                          .num_inputs = 1,
                                          .outputs    = &words,
                                          .num_outputs = 1};
    ucp_ext_coll_request_h request;
    ucs_status_t status;

    memset(words.buffer, 0, words.length);
    group->addresses[group->rank] = own;
    status = ucp_ext_coll_start(group, &params, &request);
    if (status == UCS_OK) {
        status = ucp_ext_coll_request_wait(request, INFINITY);
        ucp_ext_coll_request_free(request);
    }
    return status;
}

/* Returns a socket that listens under a random id, or -1 and an id of zero */
static int ucp_ext_coll_join_listen(uint64_t *id_p)
{
    const int fd = socket(AF_UNIX, UCP_EXT_COLL_SOCKET_TYPE, 0);
    struct sockaddr_un name;

    if ((fd >= 0) && (getrandom(id_p, sizeof(*id_p), 0) > 0) &&
        (bind(fd, (struct sockaddr *)&name,
              ucx_cuda_socket_name(UCP_EXT_COLL_SOCKET_PREFIX, *id_p, &name)) ==
         0) &&
        (listen(fd, 1) == 0)) {
        return fd;
    }

    ucs_diag("a group cannot listen for its board: %m");
    *id_p = 0;
    if (fd >= 0) {
        close(fd);
    }
    return -1;
}

/* It fails for a rank on another machine, which then gets no board */
static void ucp_ext_coll_join_pass(uint64_t id, int board_fd)
{
    const int fd = socket(AF_UNIX, UCP_EXT_COLL_SOCKET_TYPE, 0);
    struct sockaddr_un name;

    if (fd < 0) {
        return;
    }

    if ((connect(fd, (struct sockaddr *)&name,
                 ucx_cuda_socket_name(UCP_EXT_COLL_SOCKET_PREFIX, id, &name)) ==
         0) &&
        ucx_cuda_socket_is_same_user(fd)) {
        (void)ucx_cuda_socket_send(fd, "", 1, board_fd);
    }
    close(fd);
}

static void *ucp_ext_coll_join_offer(const ucp_ext_coll_group_t *group)
{
    int fd;
    void *board = ucx_cuda_shared_create(UCP_EXT_COLL_SOCKET_PREFIX,
                                         ucp_ext_coll_board_size(group->size),
                                         &fd);

    if (board != NULL) {
        ucp_ext_coll_for_each_other (rank, group) {
            ucp_ext_coll_join_pass(group->addresses[rank], fd);
        }
        close(fd);
    }
    return board;
}

static void *ucp_ext_coll_join_accept(int listener, size_t size)
{
    const int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    ucx_cuda_fd_control_t control = {.room = {0}};
    struct msghdr message = {.msg_iov        = &(struct iovec){(char[1]){0}, 1},
                             .msg_iovlen     = 1,
                             .msg_control    = &control,
                             .msg_controllen = sizeof(control)};
    void *board           = NULL;
    int board_fd;

    if (fd < 0) {
        return NULL;
    }

    if (ucx_cuda_socket_is_same_user(fd) &&
        (recvmsg(fd, &message, MSG_CMSG_CLOEXEC) > 0) &&
        ((board_fd = ucx_cuda_socket_passed_fd(&control)) >= 0)) {
        board = ucx_cuda_shared_map(board_fd, size);
        close(board_fd);
    }
    close(fd);
    return board;
}

static int ucp_ext_coll_join_all_have(const ucp_ext_coll_group_t *group)
{
    for (unsigned rank = 0; rank < group->size; ++rank) {
        if (group->addresses[rank] == 0) {
            ucs_diag("group %s uses list transfers alone, as rank %u shares no "
                     "memory with rank %u",
                     group->name, group->members[rank].label,
                     group->members[0].label);
            return 0;
        }
    }
    return 1;
}

ucs_status_t ucp_ext_coll_join(ucp_ext_coll_group_t *group)
{
    const size_t size   = ucp_ext_coll_board_size(group->size);
    uint64_t id         = 0;
    const int listener  = (group->rank == 0) ? -1 :
                                               ucp_ext_coll_join_listen(&id);
    void *board         = NULL;
    ucs_status_t status = ucp_ext_coll_join_swap(group, id);

    if ((status == UCS_OK) && (group->rank == 0) && (group->size > 1)) {
        board = ucp_ext_coll_join_offer(group);
    }
    if (status == UCS_OK) {
        status = ucp_ext_coll_join_swap(group, 0);
    }
    if (listener >= 0) {
        board = ucp_ext_coll_join_accept(listener, size);
        close(listener);
    }
    if (status == UCS_OK) {
        status = ucp_ext_coll_join_swap(group, board != NULL);
    }

    pthread_mutex_lock(&group->lock);
    group->num_calls = 0;
    snprintf(group->last_call, sizeof(group->last_call),
             "the creation of group %s", group->name);
    if ((status == UCS_OK) && (board != NULL) &&
        ucp_ext_coll_join_all_have(group)) {
        group->board = board;
    } else if (board != NULL) {
        munmap(board, size);
    }
    ucp_ext_coll_set_last_call(group->last_call);
    pthread_mutex_unlock(&group->lock);
    return status;
}
