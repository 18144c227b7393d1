/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Puts and gets between a host buffer and the peer's GPU, beside cuMemcpy */

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/conn.h>
#include <tools/perf/rank/evidence.h>
#include <tools/perf/rank/rank.h>
#include <tools/perf/rank/scope.h>

#include <string.h>

static const char *const perf_host_direction_words[] = {"put", "get"};
static const char *const perf_host_kind_words[]      = {"pinned", "pageable"};

/* clang-format off */
static const perf_option_t perf_host_direction = {
    .name = "direction", .field = "direction",
    .words = perf_host_direction_words, .max = 1, .defaults = "put,get"};

static const perf_option_t perf_host_kind = {
    .name = "host", .field = "host", .words = perf_host_kind_words, .max = 1,
    .defaults = "pinned,pageable"};

static const perf_option_t perf_host_pages = {
    .name = "pages", .field = "pages", .min = 1, .max = 1000000,
    .defaults = "1", .help = "parts, moved in scattered order"};
/* clang-format on */

typedef struct {
    perf_conn_t conn;
    size_t size;
    size_t num_pages;
    int is_get;
    uint8_t *host;
    CUdeviceptr gpu;
} perf_host_t;

/* A prime stride visits each page once, and never two neighbours in a row */
static void perf_host_move(perf_host_t *test, int is_get, char *protocol)
{
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    ucp_ep_h ep     = test->conn.eps[PERF_RANK_SERVER];
    ucp_rkey_h rkey = test->conn.rkeys[PERF_RANK_SERVER];
    uint64_t remote = test->conn.remote_bases[PERF_RANK_SERVER];

    for (size_t i = 0; i < test->num_pages; ++i) {
        const size_t page   = (i * 1000003) % test->num_pages;
        const size_t start  = page * test->size / test->num_pages;
        const size_t length = ((page + 1) * test->size / test->num_pages) -
                              start;
        const ucs_status_ptr_t request =
                is_get ? ucp_get_nbx(ep, test->host + start, length,
                                     remote + start, rkey, &param) :
                         ucp_put_nbx(ep, test->host + start, length,
                                     remote + start, rkey, &param);

        if (UCS_PTR_IS_PTR(request) && (i + 1 < test->num_pages)) {
            ucp_request_free(request);
        } else {
            perf_conn_complete(&test->conn, request,
                               is_get ? "ucp_get_nbx" : "ucp_put_nbx",
                               protocol);
        }
    }

    perf_conn_flush(&test->conn, PERF_RANK_SERVER);
    perf_rank_progress("round", 0, 0, perf_time_ns());
}

static double perf_host_time_memcpy(const perf_host_t *test, uint64_t rounds)
{
    const uint64_t start_ns = perf_time_ns();

    for (uint64_t i = 0; i < rounds; ++i) {
        PERF_CUDA(test->is_get ?
                          cuMemcpyDtoH(test->host, test->gpu, test->size) :
                          cuMemcpyHtoD(test->gpu, test->host, test->size));
    }

    PERF_CUDA(cuCtxSynchronize());
    return (double)(perf_time_ns() - start_ns) / PERF_NSEC_PER_SEC;
}

static void perf_host_measure(perf_host_t *test, uint64_t rounds,
                              perf_record_t *record)
{
    const double bytes = (double)rounds * test->size;
    uint64_t start_ns;
    double seconds;

    memset(test->host, 1, test->size);
    perf_host_move(test, test->is_get, test->conn.protocol);
    perf_evidence_read_counters(&test->conn.before);
    start_ns = perf_time_ns();
    for (uint64_t i = 0; i < rounds; ++i) {
        perf_host_move(test, test->is_get, NULL);
    }

    seconds = (double)(perf_time_ns() - start_ns) / PERF_NSEC_PER_SEC;
    perf_evidence_read_counters(&test->conn.after);
    perf_record_add_number(record, "iterations", rounds);
    perf_record_add_number(record, "seconds", seconds);
    perf_record_add_number(record, "msg_rate", rounds / seconds);
    perf_record_add_number(record, "bytes_per_sec", bytes / seconds);
    perf_record_add_number(record, "memcpy_bytes_per_sec",
                           bytes / perf_host_time_memcpy(test, rounds));
}

/* Returns the number of messages */
static uint64_t perf_host_verify(perf_host_t *test)
{
    perf_pattern_fill(test->host, test->size, 1);
    perf_host_move(test, 0, NULL);
    memset(test->host, 0, test->size);
    perf_host_move(test, 1, NULL);
    perf_pattern_verify(test->host, test->size, 1,
                        "what came back from the peer's GPU");
    return 2 * test->num_pages;
}

static void perf_host_memory_run(const perf_case_t *params,
                                 perf_record_t *record)
{
    uint64_t rounds  = PERF_CASE_COUNT(params, iterations);
    int is_pageable  = perf_case_option(params, &perf_host_kind);
    perf_host_t test = {
            .size      = params->size,
            .num_pages = perf_case_option(params, &perf_host_pages),
            .is_get    = perf_case_option(params, &perf_host_direction)};
    perf_conn_t *conn = &test.conn;

    if (test.size < test.num_pages) {
        perf_fatal("--pages %zu needs as many bytes in -s", test.num_pages);
    }

    perf_conn_open(conn, params, UCP_FEATURE_RMA, UCS_THREAD_MODE_SINGLE);
    test.gpu = perf_scope_gpu_memory(test.size);
    perf_conn_lend(conn, perf_conn_map(conn, test.gpu, test.size), test.gpu,
                   conn->is_client);
    if (conn->is_client) {
        test.host = is_pageable ? perf_scope_alloc(test.size, 1) :
                                  perf_scope_pinned_memory(test.size, 0);
        perf_host_measure(&test, rounds, record);
        perf_record_add_number(record, "verified_messages",
                               (params->flags & PERF_FLAG_VERIFY) ?
                                       perf_host_verify(&test) :
                                       0);
    }

    perf_conn_report_transport(conn, (double)rounds * test.size, record);
    perf_conn_close(conn);
}

/* clang-format off */
const perf_test_t perf_test_host_memory = {
    .name = "host_memory",
    .summary = "put or get between a host buffer and the peer's GPU",
    .run = perf_host_memory_run, .num_ranks = 2, .size = 64 << 20,
    .iterations = 10,
    .options = {&perf_host_direction, &perf_host_kind, &perf_host_pages},
    .columns = "size direction host pages bytes_per_sec memcpy_bytes_per_sec "
               "transport"};
/* clang-format on */
