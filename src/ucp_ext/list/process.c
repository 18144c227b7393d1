/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "process.h"

#include <ucs/sys/compiler_def.h>
#include <ucs/sys/uid.h>

#include <glob.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From Linux 5.3, with one number on every architecture */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

/* The kernel's flag of a process that has forked and not called exec */
#define UCX_PY_PF_FORKNOEXEC 0x40

static atomic_int ucx_py_has_forked;

/* A child's copies of the driver's descriptors keep the GPU's queues running */
static void ucx_py_process_note_fork(void)
{
    ucx_py_has_forked = 1;
}

/* After the name come the state, the parent, four more fields and the flags */
static int ucx_py_process_is_our_fork(const char *stat_path)
{
    FILE *file     = fopen(stat_path, "re");
    char line[256] = "", *cursor;
    long fields[6];

    if (file == NULL) {
        return 0;
    }

    cursor = (fgets(line, sizeof(line), file) != NULL) ? strrchr(line, ')') :
                                                         NULL;
    fclose(file);
    if (cursor == NULL) {
        return 0;
    }

    cursor += strlen(") S");
    for (size_t i = 0; i < ucs_static_array_size(fields); ++i) {
        fields[i] = strtol(cursor, &cursor, 10);
    }
    return (fields[0] == getpid()) && (fields[5] & UCX_PY_PF_FORKNOEXEC);
}

/* A DataLoader may have forked before this library was loaded */
static void UCS_F_CTOR ucx_py_process_watch_forks(void)
{
    glob_t stats;

    ucx_py_has_forked = pthread_atfork(ucx_py_process_note_fork, NULL, NULL) !=
                        0;
    if (glob("/proc/[1-9]*/stat", GLOB_NOSORT, NULL, &stats) == 0) {
        for (size_t i = 0; i < stats.gl_pathc; ++i) {
            ucx_py_has_forked |= ucx_py_process_is_our_fork(stats.gl_pathv[i]);
        }
        globfree(&stats);
    }
}

ucx_py_process_t ucx_py_process_self(void)
{
    static _Thread_local ucx_py_process_t self;
    struct stat info;

    if (self.machine == 0) {
        self.machine = ucs_get_system_id();
        if (stat("/proc/self/ns/pid", &info) == 0) {
            self.pid_namespace = info.st_ino;
            self.pid           = getpid();
        }
    }

    self.pid = ucx_py_has_forked ? 0 : self.pid;
    return self;
}

int ucx_py_process_is_local(const ucx_py_process_t *process)
{
    return process->machine == ucx_py_process_self().machine;
}

int ucx_py_process_open(const ucx_py_process_t *process)
{
    return ((process->pid != 0) &&
            (process->pid_namespace == ucx_py_process_self().pid_namespace)) ?
                   (int)syscall(SYS_pidfd_open, process->pid, 0) :
                   -1;
}

int ucx_py_process_has_ended(int pidfd)
{
    return poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) > 0;
}
