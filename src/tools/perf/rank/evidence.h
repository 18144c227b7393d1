/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_EVIDENCE_H_
#define PERF_EVIDENCE_H_

#include <tools/perf/lib/record.h>

/* Which transport carried the data, judged by what happened in this process */

/* In a protocol: the receiver is expected to read; or it was, and did not */
#define PERF_READ_PLANNED "read from remote"
#define PERF_READ_REFUSED " instead of a read"

/* Read all of cuda_rc's counters into an empty record; none if not loaded */
void perf_evidence_read_counters(perf_record_t *counters);

/**
 * Add this rank's counters to a result, and release both readings.
 *
 * @return The bytes that cuda_rc copied between the readings.
 */
uint64_t perf_evidence_report_counters(perf_record_t *before,
                                       perf_record_t *after,
                                       perf_record_t *record);

/* Ask UCP which protocol a send, put or get request uses */
void perf_evidence_query_protocol(void *request, char protocol[PERF_TEXT_MAX]);

/* Ask again once it has completed: its receiver may have chosen another path */
void perf_evidence_update_protocol(void *request, char protocol[PERF_TEXT_MAX]);

/**
 * Add the fields "transport", "path", "evidence" and "protocol".
 *
 * @param rc_bytes  What cuda_rc copied, on all ranks together.
 * @param payload   What the test moved meanwhile.
 */
void perf_evidence_report_transport(const char *protocol, double rc_bytes,
                                    double payload, perf_record_t *record);

/**
 * Revise "path" in the result of all ranks, if cuda_rc wrote the messages. A
 * receiver asks for writes where they are faster, and into a bounce buffer only
 * after it has refused the sender's key.
 */
void perf_evidence_settle_path(perf_record_t *record);

#endif
