/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "process.h"

#include <ucp_ext/base/ucx.h>

#include <glob.h>
#include <poll.h>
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
#define UCP_EXT_LIST_PF_FORKNOEXEC 0x40

atomic_int ucp_ext_list_has_forked;
unsigned ucp_ext_list_fork_depth;

/* After the name come the state, the parent, four more fields and the flags */
static int ucp_ext_list_process_is_our_fork(const char *stat_path)
{
    FILE *file = fopen(stat_path, "re");
    char line[256], *cursor;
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
    return (fields[0] == getpid()) && (fields[5] & UCP_EXT_LIST_PF_FORKNOEXEC);
}

void ucp_ext_list_process_find_forks(void)
{
    glob_t stats;

    if (glob("/proc/[1-9]*/stat", GLOB_NOSORT, NULL, &stats) == 0) {
        for (size_t i = 0; i < stats.gl_pathc; ++i) {
            ucp_ext_list_has_forked |= ucp_ext_list_process_is_our_fork(
                    stats.gl_pathv[i]);
        }
        globfree(&stats);
    }
}

ucp_ext_list_process_t ucp_ext_list_process_self(void)
{
    static _Thread_local ucp_ext_list_process_t self;
    struct stat info;

    if (self.machine == 0) {
        self.machine = ucp_ext_own_ucx.ucs_get_system_id();
        if (stat("/proc/self/ns/pid", &info) == 0) {
            self.pid_namespace = info.st_ino;
            self.pid           = getpid();
        }
    }

    self.pid = ucp_ext_list_has_forked ? 0 : self.pid;
    return self;
}

int ucp_ext_list_process_is_local(const ucp_ext_list_process_t *process)
{
    return process->machine == ucp_ext_list_process_self().machine;
}

int ucp_ext_list_process_open(const ucp_ext_list_process_t *process)
{
    return ((process->pid != 0) &&
            (process->pid_namespace ==
             ucp_ext_list_process_self().pid_namespace)) ?
                   (int)syscall(SYS_pidfd_open, process->pid, 0) :
                   -1;
}

int ucp_ext_list_process_has_ended(int pidfd)
{
    return poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) > 0;
}
