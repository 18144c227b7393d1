/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rank.h"
#include "record.h"
#include "registry.h"
#include "util.h"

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

static void perf_rank_send(perf_msg_type_t type, const void *data,
                           size_t length)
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
    unsigned i;

    for (i = 0; i < perf_rank_count(); ++i) {
        perf_rank_recv(&parts[i]);
        if (parts[i].type != PERF_MSG_GATHER) {
            perf_fatal("the client sent an unexpected message");
        }
    }
}

void perf_rank_gather_free(perf_msg_t parts[PERF_MAX_RANKS])
{
    unsigned i;

    for (i = 0; i < perf_rank_count(); ++i) {
        free(parts[i].data);
    }
}

void perf_rank_progress(const char *phase, uint64_t done, uint64_t total,
                        uint64_t now_ns)
{
    if (now_ns >= perf_rank.next_progress_ns) {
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

    while (poll(&hangup, 1, -1) < 0) {
        if (errno != EINTR) {
            perf_fatal("poll failed: %s", strerror(errno));
        }
    }

    perf_fatal("lost the client: the connection was closed");
}

static void perf_rank_start_watchdog(void)
{
    pthread_t thread;
    int error = pthread_create(&thread, NULL, perf_rank_watchdog, NULL);

    if (error != 0) {
        perf_fatal("pthread_create failed: %s", strerror(error));
    }

    pthread_detach(thread);
}

static void perf_rank_read_setup(const perf_options_t *options)
{
    perf_setup_t *setup = &perf_rank.setup;
    perf_msg_t msg;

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

    /* A server's own command line outranks the client's wishes */
    if (options->gpus.count > 0) {
        setup->gpu = options->gpus.values[options->gpus.count - 1];
    }

    if (options->cpus.count > 0) {
        setup->cpu = options->cpus.values[options->cpus.count - 1];
    }
}

static void perf_rank_pin(unsigned cpu)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    if (sched_setaffinity(0, sizeof(cpus), &cpus) != 0) {
        perf_fatal("-c: cannot run on CPU %u: %s", cpu, strerror(errno));
    }
}

static CUdevice perf_rank_open_gpu(int ordinal)
{
    CUcontext context;
    CUdevice device;
    int count;

    PERF_CUDA(cuInit(0));
    PERF_CUDA(cuDeviceGetCount(&count));
    if (ordinal >= count) {
        perf_fatal("--gpu: there is no GPU %d; CUDA sees %d", ordinal, count);
    }

    PERF_CUDA(cuDeviceGet(&device, ordinal));
    PERF_CUDA(cuDevicePrimaryCtxRetain(&context, device));
    PERF_CUDA(cuCtxSetCurrent(context));
    return device;
}

static void perf_rank_describe(CUdevice device, perf_record_t *record)
{
    const char *self = perf_rank_name(perf_rank_index());
    char field[PERF_NAME_MAX], gpu[PERF_TEXT_MAX];

    if (perf_rank_index() == PERF_RANK_CLIENT) {
        perf_record_add_text(record, "ucx_version", ucp_get_version_string());
    }

    PERF_CUDA(cuDeviceGetName(gpu, sizeof(gpu), device));
    snprintf(field, sizeof(field), "%s_gpu", self);
    perf_record_add_text(record, field, gpu);
    snprintf(field, sizeof(field), "%s_gpu_index", self);
    perf_record_add_number(record, field, perf_rank.setup.gpu);
}

static void perf_rank_run_case(const perf_case_t *params, CUdevice device)
{
    const char *invalid  = perf_case_check(params);
    perf_record_t record = {0};
    const perf_test_t *test;

    if (invalid != NULL) {
        perf_fatal("the client asked for an invalid %s", invalid);
    }

    test = perf_test_find(params->test);
    if (test->num_ranks != perf_rank_count()) {
        perf_fatal("%s needs %u processes", test->name, test->num_ranks);
    }

    test->run(test, params, &record);
    perf_rank_describe(device, &record);
    perf_rank_send(PERF_MSG_RESULT, record.fields,
                   record.count * sizeof(*record.fields));
    perf_record_cleanup(&record);
}

void perf_rank_main(int fd, const perf_options_t *options)
{
    perf_case_t params;
    CUdevice device;
    perf_msg_t msg;

    perf_rank.fd        = fd;
    perf_rank.is_server = (options->role == PERF_ROLE_SERVER);
    perf_set_fatal_handler(perf_rank_on_fatal);

    perf_rank_read_setup(options);
    perf_rank_start_watchdog();
    if (perf_rank.setup.cpu != PERF_NO_CPU) {
        perf_rank_pin(perf_rank.setup.cpu);
    }

    device = perf_rank_open_gpu(perf_rank.setup.gpu);

    for (perf_rank_recv(&msg); msg.type != PERF_MSG_STOP;
         perf_rank_recv(&msg)) {
        perf_rank_take(&msg, PERF_MSG_CASE, &params, sizeof(params));
        perf_rank_run_case(&params, device);
    }

    /* The context stays: UCX's modules use it until they are unloaded */
    free(msg.data);
}
