/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Puts and gets between a host buffer and the peer's GPU, beside cuMemcpy */

#include "case.h"
#include "conn.h"
#include "evidence.h"
#include "parse.h"
#include "rank.h"
#include "record.h"
#include "util.h"
#include "wire.h"

#include <tools/perf/gpu/test_pattern.h>

#include <stdlib.h>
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
    unsigned char *host;
    CUdeviceptr gpu;
    ucp_mem_h memh;
    uint64_t remote;
    ucp_rkey_h rkey;
} perf_host_t;

static void perf_host_share(perf_host_t *test)
{
    perf_msg_t keys[PERF_MAX_RANKS];
    uint64_t addresses[PERF_MAX_RANKS];
    size_t length;
    void *key;

    test->memh = perf_conn_map_gpu_memory(&test->conn, (void *)test->gpu,
                                          test->size);
    PERF_UCX(ucp_rkey_pack(test->conn.context, test->memh, &key, &length));
    perf_conn_gather(&test->conn, key, length, keys);
    perf_conn_gather_value(&test->conn, test->gpu, addresses);
    test->remote = addresses[PERF_RANK_SERVER];
    if (perf_rank_index() == PERF_RANK_CLIENT) {
        PERF_UCX(ucp_ep_rkey_unpack(test->conn.eps[PERF_RANK_SERVER],
                                    keys[PERF_RANK_SERVER].data, &test->rkey));
    }

    perf_rank_gather_free(keys);
    ucp_rkey_buffer_release(key);
}

/* A prime stride visits each page once, and never two neighbours in a row */
static void perf_host_move(perf_host_t *test, int is_get, char *protocol)
{
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    ucp_ep_h ep = test->conn.eps[PERF_RANK_SERVER];

    for (size_t i = 0; i < test->num_pages; ++i) {
        const size_t page   = (i * 1000003) % test->num_pages;
        const size_t start  = page * test->size / test->num_pages;
        const size_t length = ((page + 1) * test->size / test->num_pages) -
                              start;
        const ucs_status_ptr_t request =
                is_get ? ucp_get_nbx(ep, test->host + start, length,
                                     test->remote + start, test->rkey, &param) :
                         ucp_put_nbx(ep, test->host + start, length,
                                     test->remote + start, test->rkey, &param);

        if (UCS_PTR_IS_PTR(request) && (i + 1 < test->num_pages)) {
            ucp_request_free(request);
        } else {
            perf_conn_complete_described(&test->conn, request,
                                         is_get ? "ucp_get_nbx" : "ucp_put_nbx",
                                         protocol);
        }
    }

    perf_conn_flush(&test->conn, PERF_RANK_SERVER);
    perf_rank_progress("round", 0, 0, perf_time_ns());
}

static void perf_host_verify(perf_host_t *test)
{
    for (size_t i = 0; i < test->size; ++i) {
        test->host[i] = test_pattern_byte(1, i);
    }

    perf_host_move(test, 0, NULL);
    memset(test->host, 0, test->size);
    perf_host_move(test, 1, NULL);
    for (size_t i = 0; i < test->size; ++i) {
        if (test->host[i] != test_pattern_byte(1, i)) {
            perf_fatal("wrong data: byte %zu did not come back from the peer's "
                       "GPU",
                       i);
        }
    }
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

static void perf_host_measure(perf_host_t *test, const perf_case_t *params,
                              perf_record_t *record)
{
    const uint64_t rounds        = PERF_CASE_COUNT(params, iterations);
    const double bytes           = (double)rounds * test->size;
    char protocol[PERF_TEXT_MAX] = "";
    perf_record_t before = {0}, after = {0};
    uint64_t start_ns;
    double seconds;

    memset(test->host, 1, test->size);
    perf_host_move(test, test->is_get, protocol);
    perf_evidence_read_counters(&before);
    start_ns = perf_time_ns();
    for (uint64_t i = 0; i < rounds; ++i) {
        perf_host_move(test, test->is_get, NULL);
    }
    seconds = (double)(perf_time_ns() - start_ns) / PERF_NSEC_PER_SEC;
    perf_evidence_read_counters(&after);

    perf_evidence_report_transport(
            protocol, perf_evidence_report_counters(&before, &after, record),
            bytes, record);
    perf_record_add_number(record, "iterations", rounds);
    perf_record_add_number(record, "seconds", seconds);
    perf_record_add_number(record, "msg_rate", rounds / seconds);
    perf_record_add_number(record, "bytes_per_sec", bytes / seconds);
    perf_record_add_number(record, "memcpy_bytes_per_sec",
                           bytes / perf_host_time_memcpy(test, rounds));
    if (params->flags & PERF_FLAG_VERIFY) {
        perf_host_verify(test);
    }
    perf_record_add_number(
            record, "verified_messages",
            (params->flags & PERF_FLAG_VERIFY) ? 2 * test->num_pages : 0);
}

static void perf_host_memory_run(const perf_case_t *params,
                                 perf_record_t *record)
{
    const int is_pageable = perf_case_option(params, &perf_host_kind);
    perf_host_t test      = {
                 .size      = params->size,
                 .num_pages = perf_case_option(params, &perf_host_pages),
                 .is_get    = perf_case_option(params, &perf_host_direction)};

    if (test.size < test.num_pages) {
        perf_fatal("--pages %zu needs as many bytes in -s", test.num_pages);
    }

    perf_conn_open(&test.conn, params, UCP_FEATURE_RMA, UCS_THREAD_MODE_SINGLE);
    PERF_CUDA(cuMemAlloc(&test.gpu, test.size));
    perf_host_share(&test);
    if (perf_rank_index() == PERF_RANK_CLIENT) {
        if (is_pageable) {
            test.host = perf_alloc(test.size, 1);
            perf_host_measure(&test, params, record);
            free(test.host);
        } else {
            PERF_CUDA(cuMemHostAlloc((void **)&test.host, test.size, 0));
            perf_host_measure(&test, params, record);
            PERF_CUDA(cuMemFreeHost(test.host));
        }
        ucp_rkey_destroy(test.rkey);
    }

    perf_conn_barrier(&test.conn);
    PERF_UCX(ucp_mem_unmap(test.conn.context, test.memh));
    perf_conn_close(&test.conn);
    PERF_CUDA(cuMemFree(test.gpu));
}

/* clang-format off */
const perf_test_t perf_test_host_memory = {
    .name = "host_memory",
    .summary = "put or get between a host buffer and the peer's GPU",
    .run = perf_host_memory_run, .num_ranks = 2, .size = 64 << 20,
    .iterations = 10, .options = {&perf_host_direction, &perf_host_kind,
        &perf_host_pages},
    .columns = "size direction host pages bytes_per_sec memcpy_bytes_per_sec "
               "transport"};
/* clang-format on */
