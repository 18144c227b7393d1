/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "group.h"

#include <tools/perf/lib/module.h>
#include <tools/perf/lib/util.h>
#include <tools/perf/rank/evidence.h>
#include <tools/perf/rank/rank.h>

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* A case is silent for this long, and then reports once a second */
#define PERF_GROUP_QUIET_NS (2 * PERF_NSEC_PER_SEC)

const char *const perf_variants[PERF_VARIANT_LAST] = {"cuda_ipc",
                                                      PERF_RC_TRANSPORT};

static struct {
    const perf_options_t *options;
    const char *variant;
    unsigned size;
    int fds[PERF_MAX_RANKS];
    pid_t pids[PERF_MAX_RANKS]; /* 0 for a server, or once reaped */
    char label[128];            /* Names the case under way, for messages */
    uint64_t next_progress_ns;
} perf_group;

static void perf_group_on_fatal(const char *message)
{
    perf_note("%s%s", perf_group.label, message);

    /* All at once, or the survivors would complain about the first to go */
    for (unsigned rank = 0; rank < PERF_MAX_RANKS; ++rank) {
        if (perf_group.pids[rank] != 0) {
            kill(perf_group.pids[rank], SIGKILL);
        }
    }

    for (unsigned rank = 0; rank < PERF_MAX_RANKS; ++rank) {
        if (perf_group.pids[rank] != 0) {
            waitpid(perf_group.pids[rank], NULL, 0);
        }
    }
}

static void perf_group_check_exit(unsigned rank)
{
    pid_t pid  = perf_group.pids[rank];
    int status = 0;

    perf_group.pids[rank] = 0;
    if (pid != 0) {
        PERF_SYSCALL(waitpid(pid, &status, 0));
    }

    if (WIFSIGNALED(status)) {
        perf_fatal("lost the %s: signal %d (%s)", perf_rank_name(rank),
                   WTERMSIG(status), strsignal(WTERMSIG(status)));
    }

    if (WEXITSTATUS(status) != 0) {
        perf_fatal("lost the %s: exit status %d", perf_rank_name(rank),
                   WEXITSTATUS(status));
    }
}

static void perf_group_recv(unsigned rank, perf_msg_t *msg)
{
    struct pollfd hangup = {.fd = perf_group.fds[rank], .events = POLLRDHUP};
    const char *error    = perf_wire_recv(perf_group.fds[rank], msg);

    if (error != NULL) {
        /* A child hangs up only by exiting, and its status says more */
        if (poll(&hangup, 1, 0) > 0) {
            perf_group_check_exit(rank);
        }

        perf_fatal("lost the %s: %s", perf_rank_name(rank), error);
    }

    if (msg->type == PERF_MSG_ERROR) {
        perf_fatal("%s: %s", perf_rank_name(rank), (const char *)msg->data);
    }
}

static void perf_group_send(unsigned rank, perf_msg_type_t type,
                            const void *data, size_t length)
{
    const char *error = perf_wire_send(perf_group.fds[rank], type, data,
                                       length);
    perf_msg_t last_words;

    if (error != NULL) {
        perf_group_recv(rank, &last_words);
        perf_fatal("lost the %s: %s", perf_rank_name(rank), error);
    }
}

static int perf_group_set_environment(void)
{
    char tls[64];

    if (perf_group.variant == NULL) {
        return 0;
    }

    /*
     * The loader would add cuda_rc to a list with cuda_ipc. And stock turns get
     * off on GPUs without NVLink, which would flatter cuda_rc.
     */
    if ((perf_group.variant == perf_variants[PERF_VARIANT_STOCK]) &&
        ((setenv("CUDA_RC_MODE", "stock", 1) != 0) ||
         (setenv("UCX_CUDA_IPC_ENABLE_GET_ZCOPY", "on", 1) != 0))) {
        return -1;
    }

    snprintf(tls, sizeof(tls), "sm,cuda_copy,%s", perf_group.variant);
    return setenv("UCX_TLS", tls, 1);
}

static void perf_group_exec(int fd)
{
    char argument[32];

    /* UCX logs to stdout, which must carry nothing but the report */
    if ((dup2(STDERR_FILENO, STDOUT_FILENO) >= 0) &&
        (fcntl(fd, F_SETFD, 0) == 0) && (perf_group_set_environment() == 0)) {
        snprintf(argument, sizeof(argument), "--" PERF_OPTION_RANK_FD "=%d",
                 fd);
        execl("/proc/self/exe", PERF_PROGRAM, argument, NULL);
    }

    perf_note("cannot start a process: %s", strerror(errno));
    _exit(EXIT_FAILURE);
}

static void perf_group_send_setup(unsigned rank)
{
    const perf_list_t *gpus = &perf_group.options->gpus;
    const perf_list_t *cpus = &perf_group.options->cpus;
    perf_setup_t setup      = {.rank = rank, .num_ranks = perf_group.size};

    setup.gpu = (gpus->count > 0) ? gpus->values[rank % gpus->count] : 0;
    setup.cpu = (rank < cpus->count) ? cpus->values[rank] : PERF_NO_CPU;
    if (perf_group.variant != NULL) {
        snprintf(setup.transport, sizeof(setup.transport), "%s",
                 perf_group.variant);
    }

    perf_wire_set_timeout(perf_group.fds[rank], perf_group.options->timeout);
    perf_group_send(rank, PERF_MSG_SETUP, &setup, sizeof(setup));
}

void perf_group_start(const perf_options_t *options, const char *variant,
                      unsigned num_ranks)
{
    perf_group.options = options;
    perf_group.variant = variant;
    perf_group.size    = num_ranks;
    perf_set_fatal_handler(perf_group_on_fatal);

    for (unsigned rank = 0; rank < num_ranks; ++rank) {
        if ((rank == PERF_RANK_SERVER) && (options->host != NULL)) {
            perf_group.fds[rank] = perf_wire_connect(
                    options->host, options->port, options->family);
        } else if ((perf_group.pids[rank] = perf_wire_fork(
                            &perf_group.fds[rank])) == 0) {
            perf_group_exec(perf_group.fds[rank]);
        }

        perf_group_send_setup(rank);
    }
}

unsigned perf_group_size(void)
{
    return perf_group.size;
}

static void perf_group_poll(struct pollfd *fds, unsigned count)
{
    unsigned timeout = perf_group.options->timeout;

    if (!perf_poll(fds, count, (timeout == 0) ? -1 : (int)timeout * 1000)) {
        perf_fatal("no progress for %u s (see --timeout)", timeout);
    }
}

static void perf_group_show_progress(const perf_progress_t *progress)
{
    uint64_t now = perf_time_ns();

    if (!perf_group.options->final_only &&
        (now >= perf_group.next_progress_ns)) {
        perf_note("%s%.*s %" PRIu64 " of %" PRIu64, perf_group.label,
                  PERF_NAME_MAX, progress->phase, progress->done,
                  progress->total);
        perf_group.next_progress_ns = now + PERF_NSEC_PER_SEC;
    }
}

/* Get one message from every rank, while watching all of them for failure */
static void perf_group_collect(perf_msg_t parts[PERF_MAX_RANKS])
{
    unsigned missing = perf_group.size;
    struct pollfd fds[PERF_MAX_RANKS];
    perf_msg_t msg;

    memset(parts, 0, PERF_MAX_RANKS * sizeof(*parts));
    for (unsigned rank = 0; rank < perf_group.size; ++rank) {
        fds[rank] = (struct pollfd){perf_group.fds[rank], POLLIN, 0};
    }

    while (missing > 0) {
        perf_group_poll(fds, perf_group.size);
        for (unsigned rank = 0; rank < perf_group.size; ++rank) {
            if (fds[rank].revents == 0) {
                continue;
            }

            perf_group_recv(rank, &msg);
            if ((msg.type == PERF_MSG_PROGRESS) &&
                (msg.length == sizeof(perf_progress_t))) {
                perf_group_show_progress(msg.data);
                free(msg.data);
            } else if (parts[rank].data == NULL) {
                parts[rank] = msg;
                --missing;
            } else {
                perf_fatal("the %s spoke out of turn", perf_rank_name(rank));
            }
        }
    }
}

static void perf_group_broadcast(perf_msg_type_t type, const void *data,
                                 size_t length)
{
    for (unsigned rank = 0; rank < perf_group.size; ++rank) {
        perf_group_send(rank, type, data, length);
    }
}

void perf_group_run(const perf_case_t *params, perf_record_t *record)
{
    const char *variant = perf_group.variant;
    perf_msg_t parts[PERF_MAX_RANKS], *part;
    char size[PERF_SIZE_TEXT_MAX];
    perf_msg_type_t type;

    snprintf(perf_group.label, sizeof(perf_group.label),
             "%s %s%s%s: ", params->name, perf_format_size(params->size, size),
             (variant != NULL) ? " over " : "",
             (variant != NULL) ? variant : "");
    perf_group.next_progress_ns = perf_time_ns() + PERF_GROUP_QUIET_NS;
    perf_group_broadcast(PERF_MSG_CASE, params, PERF_CASE_WIRE_SIZE);

    do {
        perf_group_collect(parts);
        type = parts[0].type;
        for (unsigned rank = 0; rank < perf_group.size; ++rank) {
            part = &parts[rank];
            if ((part->type == type) && (type == PERF_MSG_GATHER)) {
                perf_group_broadcast(type, part->data, part->length);
            } else if ((part->type != type) || (type != PERF_MSG_RESULT) ||
                       !perf_record_unpack(record, part->data, part->length)) {
                perf_fatal("the %s sent an unexpected message",
                           perf_rank_name(rank));
            }

            free(part->data);
        }
    } while (type != PERF_MSG_RESULT);

    perf_evidence_settle_path(record);
    perf_group.label[0] = '\0';
}

void perf_group_stop(void)
{
    struct pollfd hangup = {.events = POLLRDHUP};

    perf_group_broadcast(PERF_MSG_STOP, NULL, 0);

    /* The rank hangs up first, or its watchdog would take it for a failure */
    for (unsigned rank = 0; rank < perf_group.size; ++rank) {
        hangup.fd = perf_group.fds[rank];
        perf_group_poll(&hangup, 1);
        perf_group_check_exit(rank);
        close(hangup.fd);
    }

    perf_group.size = 0;
}
