/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rank.h"

#include <tools/perf/lib/util.h>
#include <ucp/api/ucp.h>

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define PERF_RANK_LINGER_MSEC 1000

#define PERF_RANK_PROGRESS_NS (PERF_NSEC_PER_SEC / 4)

/* A client sends its first message at once; whoever does not is no client */
#define PERF_RANK_SETUP_SEC 10

static struct {
    int fd;
    int is_server; /* Has a terminal of its own to report to */
    perf_setup_t setup;
    pthread_mutex_t send_lock;
    uint64_t next_progress_ns;
} perf_rank = {.send_lock = PTHREAD_MUTEX_INITIALIZER};

unsigned perf_rank_index(void)
{
    return perf_rank.setup.rank;
}

unsigned perf_rank_count(void)
{
    return perf_rank.setup.num_ranks;
}

const char *perf_rank_variant(void)
{
    const char *transport = perf_rank.setup.transport;

    return (transport[0] != '\0') ? transport : NULL;
}

const char *perf_rank_name(unsigned index)
{
    static _Thread_local char name[16];

    if (index <= PERF_RANK_SERVER) {
        return (index == PERF_RANK_CLIENT) ? "client" : "server";
    }

    snprintf(name, sizeof(name), "rank%u", index);
    return name;
}

static void perf_rank_on_fatal(const char *message)
{
    struct pollfd hangup = {.fd = perf_rank.fd, .events = POLLRDHUP};

    /* Never released: the first thread to fail has the last word */
    pthread_mutex_lock(&perf_rank.send_lock);
    perf_wire_send(perf_rank.fd, PERF_MSG_ERROR, message, strlen(message));
    if (perf_rank.is_server) {
        perf_note("%s", message);
    }

    /* An exit before the message is read would make a peer complain first */
    (void)poll(&hangup, 1, PERF_RANK_LINGER_MSEC);
}

void perf_rank_send(perf_msg_type_t type, const void *data, size_t length)
{
    const char *error;

    pthread_mutex_lock(&perf_rank.send_lock);
    error = perf_wire_send(perf_rank.fd, type, data, length);
    pthread_mutex_unlock(&perf_rank.send_lock);
    if (error != NULL) {
        perf_fatal("lost the client: %s", error);
    }
}

static void perf_rank_recv(perf_msg_t *msg)
{
    const char *error = perf_wire_recv(perf_rank.fd, msg);

    if (error != NULL) {
        perf_fatal("lost the client: %s", error);
    }
}

static void perf_rank_take(perf_msg_t *msg, perf_msg_type_t type, void *data,
                           size_t length)
{
    if ((msg->type != type) || (msg->length != length)) {
        perf_fatal("the client sent an unexpected message");
    }

    memcpy(data, msg->data, length);
    free(msg->data);
}

int perf_rank_gather_start(const void *data, size_t length)
{
    perf_rank_send(PERF_MSG_GATHER, data, length);
    return perf_rank.fd;
}

void perf_rank_gather_finish(perf_msg_t parts[PERF_MAX_RANKS])
{
    for (unsigned i = 0; i < perf_rank_count(); ++i) {
        perf_rank_recv(&parts[i]);
        if (parts[i].type != PERF_MSG_GATHER) {
            perf_fatal("the client sent an unexpected message");
        }
    }
}

void perf_rank_gather_free(perf_msg_t parts[PERF_MAX_RANKS])
{
    for (unsigned i = 0; i < perf_rank_count(); ++i) {
        free(parts[i].data);
    }
}

void perf_rank_progress(const char *phase, uint64_t done, uint64_t total,
                        uint64_t now_ns)
{
    if ((now_ns >= perf_rank.next_progress_ns) &&
        (perf_rank_index() == PERF_RANK_CLIENT)) {
        perf_progress_t progress = {.done = done, .total = total};

        snprintf(progress.phase, sizeof(progress.phase), "%s", phase);
        perf_rank_send(PERF_MSG_PROGRESS, &progress, sizeof(progress));
        perf_rank.next_progress_ns = now_ns + PERF_RANK_PROGRESS_NS;
    }
}

/*
 * The controller hangs up only when a run has failed. A thread watches for it,
 * since the test may then be stuck inside a UCP or CUDA call.
 */
static void *perf_rank_watchdog(void *arg)
{
    struct pollfd hangup = {.fd = perf_rank.fd, .events = POLLRDHUP};

    perf_poll(&hangup, 1, -1);
    perf_fatal("lost the client: the connection was closed");
}

perf_setup_t perf_rank_join(int fd, int is_server)
{
    perf_setup_t *setup = &perf_rank.setup;
    pthread_t watchdog;
    perf_msg_t msg;

    perf_rank.fd        = fd;
    perf_rank.is_server = is_server;
    perf_set_fatal_handler(perf_rank_on_fatal);
    perf_wire_set_timeout(perf_rank.fd, PERF_RANK_SETUP_SEC);
    perf_rank_recv(&msg);
    perf_wire_set_timeout(perf_rank.fd, 0);

    perf_rank_take(&msg, PERF_MSG_SETUP, setup, sizeof(*setup));
    if ((setup->num_ranks > PERF_MAX_RANKS) ||
        (setup->rank >= setup->num_ranks) || (setup->gpu > PERF_MAX_GPU) ||
        ((setup->cpu != PERF_NO_CPU) && (setup->cpu >= CPU_SETSIZE)) ||
        (setup->transport[PERF_NAME_MAX - 1] != '\0')) {
        perf_fatal("the client sent an invalid setup");
    }

    PERF_PTHREAD(pthread_create(&watchdog, NULL, perf_rank_watchdog, NULL));
    PERF_PTHREAD(pthread_detach(watchdog));
    return *setup;
}

int perf_rank_next_case(perf_case_t *params)
{
    perf_msg_t msg;

    perf_rank_recv(&msg);
    if (msg.type == PERF_MSG_STOP) {
        free(msg.data);
        return 0;
    }

    perf_rank_take(&msg, PERF_MSG_CASE, params, PERF_CASE_WIRE_SIZE);
    params->name[PERF_NAME_MAX - 1] = '\0';
    return 1;
}
