/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_SOCKET_H_
#define UCT_CUDA_RC_SOCKET_H_

/* Local sockets between processes of one user. Their names are abstract, so
 * they vanish with the process, and need no shared file system, PID namespace
 * or ptrace right. None of them blocks. */

#include "message.h"

#include <ucs/type/status.h>

#define UCT_CUDA_RC_NO_FD (-1)

ucs_status_t uct_cuda_rc_socket_listen(uint64_t id, int *fd_p);

/* UCS_ERR_NO_ELEM if no connection is pending */
ucs_status_t uct_cuda_rc_socket_accept(int listener, int *fd_p);

/* UCS_ERR_NOT_CONNECTED if no process of this user listens under that id, and
 * UCS_ERR_EXCEEDS_LIMIT while its backlog is full */
ucs_status_t uct_cuda_rc_socket_connect(uint64_t id, int *fd_p);

/* Has a forked child close another descriptor too. Close it as a socket. */
void uct_cuda_rc_socket_adopt(int *fd_p);

/* Accepts UCT_CUDA_RC_NO_FD, and sets *fd_p to that value */
void uct_cuda_rc_socket_close(int *fd_p);

/* UCS_INPROGRESS if the socket is full, and UCS_ERR_EXCEEDS_LIMIT while the
 * user has too many descriptors under way. After an error, close the socket. */
ucs_status_t uct_cuda_rc_socket_send(int fd,
                                     const uct_cuda_rc_message_t *message,
                                     int passed_fd);

/* UCS_INPROGRESS if no message has arrived. Validates the message, and drops a
 * passed descriptor unless `passed_fd_p` is given. */
ucs_status_t uct_cuda_rc_socket_recv(int fd, uct_cuda_rc_message_t *message,
                                     int *passed_fd_p);

/* The same, but it leaves the message in the socket. UCS_ERR_EXCEEDS_LIMIT if
 * this process has no room for a copy of its descriptor. */
ucs_status_t uct_cuda_rc_socket_peek(int fd, uct_cuda_rc_message_t *message,
                                     int *passed_fd_p);

#endif
