/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_PROGRAM_H_
#define PERF_PROGRAM_H_

#include <tools/perf/rank/flow.h>
#include <tools/perf/rank/samples.h>

/*
 * The scenarios that behave as real programs do. program.c connects, warms up,
 * verifies and reports; a scenario says what happens in one round.
 */

typedef struct perf_program perf_program_t;

typedef enum {
    PERF_PHASE_WARMUP,
    PERF_PHASE_TIMED,
    PERF_PHASE_VERIFY
} perf_phase_t;

/* What a test's row has in its arg */
typedef struct {
    perf_flow_op_t op; /* Unless the test has --op */
    int all_initiate;  /* Else only the client does */

    /* Optional: adjust the shape and the rounds, before anything is opened */
    void (*plan)(perf_program_t *program);

    /* Move every slot at least once, and take samples on the client */
    void (*round)(perf_program_t *program);

    /* Optional: add the scenario's own fields, on the client */
    void (*report)(perf_program_t *program, perf_record_t *record);
} perf_scenario_t;

struct perf_program {
    const perf_case_t *params;
    int is_client;
    perf_flow_shape_t shape;
    uint64_t rounds;
    void *state; /* The scenario's own, from plan() */

    perf_conn_t *conns; /* One for each worker */
    size_t num_conns;
    perf_flow_t *flows; /* Those of the first worker, then of the next */
    size_t flows_per_conn;
    size_t num_flows;

    perf_phase_t phase;
    uint64_t pattern;        /* Counts the fills */
    perf_samples_t *latency; /* Per message; its median gives the rate */
};

/* Ignored outside the timed rounds */
void perf_program_sample(perf_program_t *program, perf_samples_t *samples,
                         double nsec);

/* All ranks together: put new patterns in every buffer */
void perf_program_fill(perf_program_t *program);

void perf_program_run(const perf_case_t *params, perf_record_t *record);

extern const perf_option_t perf_program_op;

#endif
