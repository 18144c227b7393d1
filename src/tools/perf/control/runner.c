/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "runner.h"
#include "group.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/lib/wire.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The group reports a hang itself, unless it is stuck waiting for an exit */
#define PERF_RUNNER_TIMEOUTS 4

static int perf_runner_caller_fd;
static perf_fatal_handler_t perf_runner_group_handler;

static void perf_runner_on_fatal(const char *message)
{
    perf_wire_send(perf_runner_caller_fd, PERF_MSG_ERROR, message,
                   strlen(message));
    perf_runner_group_handler(message);
}

static void perf_runner_serve(int fd, const perf_options_t *options,
                              const char *variant)
{
    perf_record_t record = {0};
    perf_msg_t msg;

    perf_group_start(options, variant, 2);
    perf_runner_caller_fd     = fd;
    perf_runner_group_handler = perf_set_fatal_handler(perf_runner_on_fatal);

    while ((perf_wire_recv(fd, &msg) == NULL) && (msg.type == PERF_MSG_CASE)) {
        perf_group_run(msg.data, &record);
        perf_wire_send(fd, PERF_MSG_RESULT, record.fields,
                       record.count * sizeof(*record.fields));
        perf_record_cleanup(&record);
        free(msg.data);
    }

    perf_group_stop();
    perf_wire_send(fd, PERF_MSG_RESULT, NULL, 0);
}

void perf_runner_start(perf_runner_t *runner, const perf_options_t *options,
                       const char *variant)
{
    *runner = (perf_runner_t){.variant = variant, .timeout = options->timeout};
    runner->pid = perf_wire_fork(&runner->fd);
    if (runner->pid == 0) {
        /* Not exit(): its handlers belong to the caller's CUDA driver */
        perf_runner_serve(runner->fd, options, variant);
        _exit(EXIT_SUCCESS);
    }

    perf_wire_set_timeout(runner->fd, PERF_RUNNER_TIMEOUTS * runner->timeout);
}

static int perf_runner_ask(perf_runner_t *runner, perf_msg_type_t type,
                           const void *data, size_t length,
                           perf_record_t *record)
{
    const char *error;
    perf_msg_t reply;
    int status;

    /* If the send fails, the runner's last words say why */
    perf_wire_send(runner->fd, type, data, length);
    error = perf_wire_recv(runner->fd, &reply);
    if ((error == NULL) && (reply.type == PERF_MSG_ERROR)) {
        error = reply.data;
    } else if ((error == NULL) &&
               !perf_record_unpack(record, reply.data, reply.length)) {
        error = "malformed results";
    }

    if (error != NULL) {
        snprintf(runner->error, sizeof(runner->error), "%s", error);
    }

    if ((error != NULL) || (type == PERF_MSG_STOP)) {
        perf_wait_child(runner->pid, runner->timeout, &status);
        close(runner->fd);
        runner->pid = 0;
    }

    free(reply.data);
    return error == NULL;
}

int perf_runner_run(perf_runner_t *runner, const perf_case_t *params,
                    perf_record_t *record)
{
    return perf_runner_ask(runner, PERF_MSG_CASE, params, sizeof(*params),
                           record);
}

int perf_runner_stop(perf_runner_t *runner)
{
    perf_record_t nothing = {0};

    return (runner->pid == 0) ||
           perf_runner_ask(runner, PERF_MSG_STOP, NULL, 0, &nothing);
}
