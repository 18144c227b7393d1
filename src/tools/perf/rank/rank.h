/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_RANK_H_
#define PERF_RANK_H_

#include <tools/perf/lib/case.h>
#include <tools/perf/lib/wire.h>

/* A rank is a process that runs tests. These describe the calling one. */

#define PERF_RANK_CLIENT 0
#define PERF_RANK_SERVER 1

/* Obey the controller at the other end of fd, and return its wishes */
perf_setup_t perf_rank_join(int fd, int is_server);

/* Sets all but params->test; returns 0 when the controller says stop */
int perf_rank_next_case(perf_case_t *params);

void perf_rank_send(perf_msg_type_t type, const void *data, size_t length);

unsigned perf_rank_index(void);

unsigned perf_rank_count(void);

/* The transport that --compare has chosen; NULL if the user chooses */
const char *perf_rank_variant(void);

/* "client", "server", "rank2", ... */
const char *perf_rank_name(unsigned index);

/**
 * Offer data to all ranks. One thread of every rank must do so.
 *
 * @return A descriptor that is readable once they all have.
 */
int perf_rank_gather_start(const void *data, size_t length);

/* Wait for what each rank offered; release it with perf_rank_gather_free() */
void perf_rank_gather_finish(perf_msg_t parts[PERF_MAX_RANKS]);

void perf_rank_gather_free(perf_msg_t parts[PERF_MAX_RANKS]);

/**
 * Show that the run is alive; only the client's calls count. Call it often,
 * from one thread: it costs a comparison, except a few times a second.
 */
void perf_rank_progress(const char *phase, uint64_t done, uint64_t total,
                        uint64_t now_ns);

#endif
