/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_WIRE_H_
#define PERF_WIRE_H_

#include "record.h"

#include <sys/types.h>

/*
 * The control protocol. The process that the user started is the controller,
 * and never calls CUDA or UCP. The processes that do are its ranks, and each
 * has one socket to it: a socket pair for a child, TCP for a server.
 */

#define PERF_MAX_RANKS 16
#define PERF_MAX_GPU   1023
#define PERF_NO_CPU    UINT32_MAX

typedef enum {
    PERF_MSG_SETUP,    /* To a rank, first: perf_setup_t */
    PERF_MSG_CASE,     /* To a rank: perf_case_t */
    PERF_MSG_STOP,     /* To a rank: exit */
    PERF_MSG_GATHER,   /* One from every rank, then all of them to each */
    PERF_MSG_PROGRESS, /* From a rank: perf_progress_t */
    PERF_MSG_RESULT,   /* From a rank: an array of perf_field_t */
    PERF_MSG_ERROR,    /* From a rank: its last words */
    PERF_MSG_LAST
} perf_msg_type_t;

typedef struct {
    uint32_t rank;
    uint32_t num_ranks;
    uint32_t gpu;
    uint32_t cpu;                  /* Or PERF_NO_CPU */
    char transport[PERF_NAME_MAX]; /* That --compare insists on, or "" */
} perf_setup_t;

typedef struct {
    char phase[PERF_NAME_MAX];
    uint64_t done;
    uint64_t total;
} perf_progress_t;

typedef struct {
    perf_msg_type_t type;
    size_t length;
    void *data; /* Followed by a zero byte; the receiver frees it */
} perf_msg_t;

/* These two return NULL, or else why they failed */
const char *perf_wire_send(int fd, perf_msg_type_t type, const void *data,
                           size_t length);

const char *perf_wire_recv(int fd, perf_msg_t *msg);

/* Limit each wait for the rest of a message; 0 means no limit */
void perf_wire_set_timeout(int fd, unsigned seconds);

/* As perf_fork(), and each process gets its end of a socket pair */
pid_t perf_wire_fork(int *fd_p);

/* Wait for one client. A NULL address means all of them, port 0 a free one. */
int perf_wire_accept(const char *address, unsigned port, int family);

int perf_wire_connect(const char *host, unsigned port, int family);

#endif
