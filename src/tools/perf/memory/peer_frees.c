/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * What an owner's (the client's) frees cost a busy importer (the server), and
 * how soon the owner sees the memory again. The importer goes idle at the end.
 */

#include "churn.h"
#include "launcher.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/rank.h>

#include <inttypes.h>
#include <math.h>

#define PERF_FREES_VERIFIED 2

/* clang-format off */
static const perf_option_t perf_frees_kernel = {
    .name = "busy-kernel", .field = "kernel_ms", .type = PERF_VALUE_MSEC,
    .min = 1, .max = 10000, .defaults = "5ms", .help = "length of each kernel"};

static const perf_option_t perf_frees_period = {
    .name = "period", .field = "period_ms", .type = PERF_VALUE_MSEC, .min = 1,
    .max = 60000, .defaults = "200ms", .help = "time between allocations"};

static const perf_option_t perf_frees_give_up = {
    .name = "give-up", .field = "give_up_ms", .type = PERF_VALUE_MSEC,
    .min = 1, .max = 60000, .defaults = "2s",
    .help = "longest wait after the last free"};
/* clang-format on */

typedef struct {
    size_t size;
    size_t free_at_start;
    uint64_t freed_ns;
    size_t held;      /* What the GPU lacked at the latest look */
    double return_ms; /* NAN until the memory is back */
} perf_frees_watch_t;

/* The importer's kernels up to a moment */
typedef struct {
    uint64_t kernels;
    uint64_t time_ns;
} perf_frees_mark_t;

static uint64_t perf_frees_option_ns(const perf_case_t *params,
                                     const perf_option_t *option)
{
    return perf_case_option(params, option) * PERF_NSEC_PER_MSEC;
}

static size_t perf_frees_available(void)
{
    size_t available, total;

    PERF_CUDA(cuMemGetInfo(&available, &total));
    return available;
}

static void perf_frees_watch(perf_frees_watch_t *watch, uint64_t end_ns)
{
    size_t available;
    uint64_t now_ns;

    while (isnan(watch->return_ms)) {
        available   = perf_frees_available();
        now_ns      = perf_time_ns();
        watch->held = (available < watch->free_at_start) ?
                              (watch->free_at_start - available) :
                              0;

        /* Not zero, as the driver and UCX take a little for themselves */
        if (watch->held <= watch->size / 2) {
            watch->return_ms = (now_ns - watch->freed_ns) / 1e6;
        } else if (now_ns >= end_ns) {
            return;
        } else {
            perf_rank_progress("ms since the last free",
                               (now_ns - watch->freed_ns) / PERF_NSEC_PER_MSEC,
                               (end_ns - watch->freed_ns) / PERF_NSEC_PER_MSEC,
                               now_ns);
            perf_sleep_until(now_ns + PERF_NSEC_PER_MSEC);
        }
    }
}

static void perf_frees_report_memory(const perf_frees_watch_t *watch,
                                     uint64_t give_up_ns, perf_record_t *record)
{
    int returned = !isnan(watch->return_ms);

    perf_record_add_bool(record, "memory_returned", returned);
    perf_record_add_number(record, "memory_return_ms", watch->return_ms);
    perf_record_add_number(record, "memory_held_bytes", watch->held);
    if (!returned) {
        perf_note("peer_frees: gave up %" PRIu64
                  " ms after the last free; the GPU still lacks %zu MiB",
                  give_up_ns / PERF_NSEC_PER_MSEC, watch->held >> 20);
    }
}

static void perf_frees_own(perf_churn_t *churn, const perf_case_t *params,
                           uint64_t rounds, perf_record_t *record)
{
    uint64_t period_ns  = perf_frees_option_ns(params, &perf_frees_period);
    uint64_t give_up_ns = perf_frees_option_ns(params, &perf_frees_give_up);
    perf_frees_watch_t watch = {.size = churn->buffer->size, .return_ms = NAN};
    uint64_t next_ns, give_up_at_ns;

    perf_conn_recv_token(&churn->conn);
    watch.free_at_start = perf_frees_available();
    next_ns             = perf_time_ns();
    for (uint64_t i = 1; i <= rounds; ++i, next_ns += period_ns) {
        perf_sleep_until(next_ns);
        perf_churn_move(churn, i == rounds);
        watch.freed_ns = perf_time_ns();
        perf_rank_progress("buffer", i, rounds, watch.freed_ns);
    }

    give_up_at_ns = watch.freed_ns + give_up_ns;
    perf_frees_watch(&watch,
                     (next_ns < give_up_at_ns) ? next_ns : give_up_at_ns);
    perf_sleep_until(next_ns);
    perf_conn_send_token(&churn->conn, PERF_RANK_SERVER);

    if (next_ns < give_up_at_ns) {
        perf_frees_watch(&watch, give_up_at_ns);
    }

    perf_conn_send_token(&churn->conn, PERF_RANK_SERVER);
    perf_frees_report_memory(&watch, give_up_ns, record);
}

static perf_frees_mark_t perf_frees_mark(const perf_launcher_t *launcher)
{
    return (perf_frees_mark_t){perf_launcher_finished(launcher),
                               perf_time_ns()};
}

static void perf_frees_import(perf_churn_t *churn, const perf_case_t *params,
                              perf_record_t *record)
{
    perf_frees_mark_t start, end;
    perf_launcher_t launcher;
    double seconds, rate;

    perf_launcher_start(&launcher,
                        perf_frees_option_ns(params, &perf_frees_kernel));
    perf_conn_send_token(&churn->conn, PERF_RANK_CLIENT);
    start = perf_frees_mark(&launcher);
    while (!perf_churn_move(churn, 0)) {
    }

    perf_conn_recv_token(&churn->conn);
    end = perf_frees_mark(&launcher);
    perf_launcher_stop(&launcher, record);
    perf_conn_recv_token(&churn->conn);

    seconds = (end.time_ns - start.time_ns) / 1e9;
    rate    = (end.kernels - start.kernels) / seconds;
    perf_record_add_number(record, "seconds", seconds);
    perf_record_add_number(record, "kernels", end.kernels - start.kernels);
    perf_record_add_number(record, "kernels_per_sec", rate);
    perf_record_add_number(record, "msg_rate", rate);
}

static void perf_peer_frees_run(const perf_case_t *params,
                                perf_record_t *record)
{
    uint64_t rounds = PERF_CASE_COUNT(params, iterations);
    perf_churn_t churn;
    perf_buffer_t later;

    perf_churn_open(&churn, params);
    perf_churn_warm_up(&churn, PERF_CASE_COUNT(params, warmup));
    if (churn.conn.is_client) {
        /*
         * The warm-up's buffer stays allocated. Freed, it might come back
         * during the run, and hide a later one that does not.
         */
        later        = *churn.buffer;
        later.base   = 0;
        churn.buffer = &later;
        perf_frees_own(&churn, params, rounds, record);
    } else {
        perf_frees_import(&churn, params, record);
    }

    perf_churn_finish(&churn, params, rounds, PERF_FREES_VERIFIED, record);
}

/* clang-format off */
const perf_test_t perf_test_peer_frees = {
    .name = "peer_frees",
    .summary = "the receiver runs kernels while the sender frees buffers",
    .run = perf_peer_frees_run, .num_ranks = 2, .is_local = 1,
    .flags = PERF_FLAG_FRESH, .size = 64 << 20, .iterations = 4, .warmup = 1,
    .options = {&perf_alloc_kind, &perf_frees_kernel, &perf_frees_period,
        &perf_frees_give_up},
    .columns = "size alloc kernel_ms kernels_per_sec launch_max_us "
               "memory_returned memory_return_ms transport path"};
/* clang-format on */
