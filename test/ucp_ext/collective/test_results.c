/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What collectives compute, by each way that their data can take */

#include "job.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define MAX_ITEMS 34 /* More than one round of any kind takes */
#define ROOT      1

typedef enum {
    WAY_DIRECT,
    WAY_HOST,
    WAY_MIXED,
    WAY_ELSEWHERE,
    WAY_OWN_GPUS,
    WAY_ALONE,
    WAY_LAST
} way_t;

static job_options_t options_for(way_t way)
{
    return (job_options_t){.size         = (way == WAY_ALONE) ? 1 : 3,
                           .has_no_cuda  = (way == WAY_HOST),
                           .has_no_board = (way == WAY_ELSEWHERE),
                           .has_own_gpus = (way == WAY_OWN_GPUS)};
}

/* In the mixed way, rank 1's inputs and rank 2's outputs are on the host */
static bool is_on_gpu(bool is_output)
{
    return (job.variant != WAY_HOST) &&
           ((job.variant != WAY_MIXED) || (job.rank != 1U + is_output));
}

static uint64_t count_calls(const char *name)
{
    return job_sum(test_is_emulator() ? test_emulator()->num_calls(name) : 0);
}

/* Each kind, written down apart from the library's plan */
static const struct {
    ucp_ext_coll_kind_t kind;
    bool only_root_gives, only_root_takes, gives_to_each, takes_from_each;
    bool reduces;
} kinds[] = {
        {UCP_EXT_COLL_BROADCAST, .only_root_gives = true},
        {UCP_EXT_COLL_REDUCE, .only_root_takes = true, .reduces = true},
        {UCP_EXT_COLL_ALL_REDUCE, .reduces = true},
        {UCP_EXT_COLL_GATHER, .only_root_takes = true, .takes_from_each = true},
        {UCP_EXT_COLL_ALL_GATHER, .takes_from_each = true},
        {UCP_EXT_COLL_SCATTER, .only_root_gives = true, .gives_to_each = true},
        {UCP_EXT_COLL_REDUCE_SCATTER, .gives_to_each = true, .reduces = true},
        {UCP_EXT_COLL_ALL_TO_ALL, .gives_to_each = true,
         .takes_from_each = true}};

/* Shares differ in length, and some are empty */
static size_t count_of(size_t base, unsigned item, unsigned from, unsigned to)
{
    return ((item + from + (2 * to)) % 4 == 3) ? 0 : (base + item + from + to);
}

static int32_t seed_of(unsigned item, unsigned from, unsigned to)
{
    return (int32_t)((item * 1000) + (from * 100) + (to * 10));
}

static void check_kind(size_t index, unsigned num_items, size_t base)
{
    static ucp_ext_coll_array_t inputs[MAX_ITEMS * JOB_MAX_RANKS];
    static ucp_ext_coll_array_t outputs[MAX_ITEMS * JOB_MAX_RANKS];
    const __typeof__(*kinds) *kind = &kinds[index];
    const unsigned root = ROOT % job.size, n = job.size;
    const bool gives             = !kind->only_root_gives || (job.rank == root);
    const bool takes             = !kind->only_root_takes || (job.rank == root);
    const unsigned num_given     = kind->gives_to_each ? n : 1;
    const unsigned num_taken     = kind->takes_from_each ? n : 1;
    const unsigned as_giver      = kind->takes_from_each ? job.rank : 0;
    const unsigned as_taker      = kind->gives_to_each ? job.rank : 0;
    ucp_ext_coll_params_t params = job_all_reduce(inputs, (size_t)num_items *
                                                                  num_given);

    params.num_inputs  = gives ? params.num_inputs : 0;
    params.kind        = kind->kind;
    params.root        = root;
    params.outputs     = outputs;
    params.num_outputs = takes ? ((size_t)num_items * num_taken) : 0;
    for (unsigned i = 0; i < params.num_inputs; ++i) {
        const unsigned item = i / num_given, to = i % num_given;

        inputs[i] = job_array(is_on_gpu(false),
                              count_of(base, item, as_giver, to),
                              seed_of(item, job.rank, to));
    }
    for (unsigned i = 0; i < params.num_outputs; ++i) {
        outputs[i] = job_array(
                is_on_gpu(true),
                count_of(base, i / num_taken, i % num_taken, as_taker), -1);
    }

    job_do(params);
    for (unsigned i = 0; i < params.num_inputs; ++i) {
        job_array_expect(&inputs[i],
                         seed_of(i / num_given, job.rank, i % num_given), 1);
    }
    for (unsigned i = 0; i < params.num_outputs; ++i) {
        const unsigned from = kind->only_root_gives ? root : (i % num_taken);
        const int32_t seed  = seed_of(i / num_taken, from, as_taker);

        job_array_expect(&outputs[i],
                         kind->reduces ?
                                 (int32_t)((seed * n) + (50 * n * (n - 1))) :
                                 seed,
                         kind->reduces ? (int32_t)n : 1);
    }
}

static void check_every_kind(void)
{
    for (size_t i = 0; i < TEST_ARRAY_SIZE(kinds); ++i) {
        check_kind(i, 1, 70001);
        check_kind(i, MAX_ITEMS, 1);
    }
}

START_TEST(every_kind_gives_its_result)
{
    job_run(options_for(_i), _i, check_every_kind);
}
END_TEST

/* With this many items, the scratch holds a third of a MiB for each */
static void reduce_in_passes(void)
{
    ucp_ext_coll_array_t arrays[32];

    for (size_t i = 0; i < TEST_ARRAY_SIZE(arrays); ++i) {
        arrays[i] = job_array(is_on_gpu(false), (i == 5) ? 600001 : i, 3);
    }

    job_do(job_all_reduce(arrays, TEST_ARRAY_SIZE(arrays)));
    for (size_t i = 0; i < TEST_ARRAY_SIZE(arrays); ++i) {
        job_array_expect(&arrays[i], 9, 3);
    }
}

START_TEST(a_long_array_is_reduced_in_passes)
{
    job_run(options_for(_i), _i, reduce_in_passes);
}
END_TEST

static void reduce_bytes(bool is_direct, const char *dtype,
                         ucp_ext_coll_op_t op, size_t offset, size_t length,
                         const void *data, void *result)
{
    static ucp_ext_coll_array_t wholes[2];
    ucp_ext_coll_array_t array   = {0};
    ucp_ext_coll_params_t params = job_all_reduce(&array, 1);

    if (wholes[is_direct].buffer == NULL) {
        wholes[is_direct] = job_array(is_direct, 8192, 0);
    }

    array = (ucp_ext_coll_array_t){(char *)wholes[is_direct].buffer + offset,
                                   length, is_direct, .dtype = dtype};
    params.op = op;
    job_array_write(&array, data);
    job_do(params);
    job_array_read(&array, result);
}

/* test/torch compares the host's results with PyTorch's. Odd bytes lose a bit
 * of their exponent, which leaves out the wide NaNs, whose bits are the
 * processor's. */
static void compare_kernel_with_host(void)
{
    static const struct {
        const char *name;
        size_t size;
        ucp_ext_coll_op_t last_op;
    } dtypes[] = {{"float16", 2, UCP_EXT_COLL_MAX},
                  {"bfloat16", 2, UCP_EXT_COLL_MAX},
                  {"float32", 4, UCP_EXT_COLL_MAX},
                  {"float64", 8, UCP_EXT_COLL_MAX},
                  {"float8_e4m3fn", 1, UCP_EXT_COLL_MAX},
                  {"float8_e5m2fnuz", 1, UCP_EXT_COLL_MAX},
                  {"complex64", 8, UCP_EXT_COLL_AVG},
                  {"bool", 1, UCP_EXT_COLL_SUM},
                  {"int8", 1, UCP_EXT_COLL_BXOR},
                  {"uint16", 2, UCP_EXT_COLL_BXOR},
                  {"int64", 8, UCP_EXT_COLL_BXOR}};
    static uint8_t data[16384 + 24], by_host[sizeof(data)],
            by_kernel[sizeof(data)];
    uint64_t state = job.rank;

    for (size_t i = 0; i < sizeof(data); ++i) {
        data[i] = test_random(&state, 256) & ((i % 2) ? 0xbf : 0xff);
    }

    for (size_t i = 0; i < TEST_ARRAY_SIZE(dtypes); ++i) {
        for (unsigned op = 0; op <= dtypes[i].last_op; ++op) {
            const size_t length = (op <= UCP_EXT_COLL_AVG) ? sizeof(data) : 256;

            /* One rank's array is not aligned to a word in the second turn */
            reduce_bytes(false, dtypes[i].name, op, 0, length, data, by_host);
            for (unsigned turn = 0; turn < 2; ++turn) {
                reduce_bytes(true, dtypes[i].name, op,
                             turn * (job.rank == 1) * dtypes[i].size, length,
                             data, by_kernel);
                ck_assert_msg(memcmp(by_host, by_kernel, length) == 0,
                              "%s by reduction %u", dtypes[i].name, op);
            }
        }
    }
}

START_TEST(the_kernel_gives_the_bits_that_the_host_does)
{
    job_run(options_for(WAY_DIRECT), 0, compare_kernel_with_host);
}
END_TEST

#define EXPECT_REDUCED(_type, _dtype, _op, _expected, ...) \
    do { \
        const _type _inputs[] = {__VA_ARGS__}, _wanted = (_expected); \
        _type _result; \
        reduce_bytes(job.variant, _dtype, UCP_EXT_COLL_##_op, 0, \
                     sizeof(_type), &_inputs[job.rank], &_result); \
        ck_assert_mem_eq(&_result, &_wanted, sizeof(_type)); \
    } while (0)

static void reduce_edge_cases(void)
{
    /* In rank order, and small floats are rounded once */
    EXPECT_REDUCED(float, "float32", SUM, 0.F, 1e8F, 1.F, -1e8F);
    EXPECT_REDUCED(float, "float32", SUM, -0.F, -0.F, -0.F, -0.F);
    EXPECT_REDUCED(uint16_t, "bfloat16", SUM, 0x4381, 0x4380, 0x3f80, 0x3f80);
    EXPECT_REDUCED(uint16_t, "float16", AVG, 0x7bff, 0x7bff, 0x7bff, 0x7bff);
    EXPECT_REDUCED(uint16_t, "float16", SUM, 0xfc00, 0xfbff, 0xfbff, 0);
    EXPECT_REDUCED(uint16_t, "float16", SUM, 6, 1, 2, 3);
    EXPECT_REDUCED(uint16_t, "bfloat16", MIN, 0x7fc0, 0, 0x7fc1, 0xbf80);
    EXPECT_REDUCED(double, "float64", MAX, INFINITY, 1, INFINITY, 2);
    EXPECT_REDUCED(int8_t, "int8", AVG, -127, -128, -128, -127);
    EXPECT_REDUCED(int16_t, "int16", MIN, -1, 0, -1, 1);
    EXPECT_REDUCED(uint64_t, "uint64", MAX, UINT64_MAX, 0, UINT64_MAX, 1);
    EXPECT_REDUCED(int64_t, "int64", SUM, INT64_MIN, INT64_MAX, 1, 0);
    EXPECT_REDUCED(uint8_t, "bool", SUM, 1, 1, 1, 0);
    EXPECT_REDUCED(uint8_t, "bool", BXOR, 0, 1, 2, 0);
}

START_TEST(reductions_keep_their_promises)
{
    job_run(options_for(WAY_DIRECT), _i, reduce_edge_cases);
}
END_TEST

/* The late rank's input is written by its stream, behind a gate */
static void arrive_in_turn(void)
{
    const ucp_ext_coll_array_t array = job_array(true, 1000, 0);
    const ucp_ext_coll_array_t fresh = job_array(true, 1000, 5);

    job_check_group(job.group, job.size, true);
    for (unsigned late = 0; late < job.size; ++late) {
        const uint64_t launches = test_emulator()->num_calls("cuLaunchKernel");
        const uint64_t before   = count_calls("cuLaunchKernel");
        ext_slow_t slow         = ext_slow_create();
        ucp_ext_coll_params_t params = job_all_reduce(&array, 1);
        ucp_ext_coll_request_h request;

        CU_CHECK(cuMemcpyAsync((CUdeviceptr)array.buffer,
                               (CUdeviceptr)fresh.buffer, array.length,
                               slow.stream));
        params.stream = slow.stream;
        request       = job_start(job.group, params);
        if (job.rank != late) {
            test_gate_open(&slow.gate);
            CU_CHECK(cuStreamSynchronize(slow.stream));
        }

        job_barrier();
        UCS_EXPECT(ucp_ext_coll_request_wait(request, EXT_GRACE_MS / 1e3),
                   UCS_INPROGRESS);
        job_barrier();
        test_gate_open(&slow.gate);
        job_finish(request, UCS_OK, "");

        job_array_expect(&array, 15, 3);
        ck_assert_uint_eq(count_calls("cuLaunchKernel") - before, 1);
        ck_assert_uint_eq(test_emulator()->num_calls("cuLaunchKernel") -
                                  launches,
                          job.rank == late);
        ext_slow_finish(&slow);
    }

    ck_assert_uint_eq(job_sum(test_rc_counter("copies")), 0);
}

START_TEST(the_last_rank_to_arrive_launches_the_only_kernel)
{
    test_require_emulator();
    job_run(options_for(WAY_DIRECT), 0, arrive_in_turn);
}
END_TEST

/* The pieces of an all_to_all lie in two arrays. Each is longer than a key's
 * page in variant 1, so that the pieces need keys of their own. */
static void exchange_pieces(void)
{
    const size_t count                  = job.variant ? 600000 : 10;
    const ucp_ext_coll_array_t wholes[] = {
            job_array(true, count * job.size, (int32_t)job.rank),
            job_array(true, count * job.size, -1)};
    ucp_ext_coll_array_t pieces[2][JOB_MAX_RANKS];
    ucp_ext_coll_params_t params = job_all_reduce(pieces[0], job.size);
    uint64_t events;

    for (unsigned i = 0; i < 2 * job.size; ++i) {
        ucp_ext_coll_array_t *piece = &pieces[i % 2][i / 2];

        *piece        = wholes[i % 2];
        piece->length = count * sizeof(int32_t);
        piece->buffer = (char *)piece->buffer + (i / 2 * piece->length);
    }

    params.kind    = UCP_EXT_COLL_ALL_TO_ALL;
    params.outputs = pieces[1];
    job_check_group(job.group, job.size, true);
    events = count_calls("cuEventCreate");
    job_do(params);
    ck_assert_uint_eq(count_calls("cuEventCreate"), events);
    ck_assert_uint_eq(job_sum(test_rc_counter("copies")), 0);
    for (unsigned rank = 0; rank < job.size; ++rank) {
        job_array_expect(&pieces[1][rank], (int32_t)(rank + (job.rank * count)),
                         1);
    }
}

START_TEST(pieces_share_keys_and_collectives_share_an_event)
{
    job_run(options_for(WAY_DIRECT), _i, exchange_pieces);
}
END_TEST

static void wait_for_the_late_stream(void)
{
    ext_slow_t slow                    = ext_slow_create();
    const ucp_ext_coll_params_t params = {
            .field_mask = UCP_EXT_COLL_PARAM_FIELD_STREAM,
            .kind       = UCP_EXT_COLL_BARRIER,
            .stream     = slow.stream};
    ucp_ext_coll_request_h request = job_start(job.group, params);

    if (job.rank != 1) {
        test_gate_open(&slow.gate);
    }
    UCS_EXPECT(ucp_ext_coll_request_wait(request, EXT_GRACE_MS / 1e3),
               UCS_INPROGRESS);
    job_barrier();
    test_gate_open(&slow.gate);
    job_finish(request, UCS_OK, "");
    ext_slow_finish(&slow);
}

static void load_and_wait_for_the_late_stream(void)
{
    job_check_group(job.group, job.size, true);
    wait_for_the_late_stream();
}

START_TEST(a_barrier_waits_for_every_stream)
{
    job_run(options_for(_i ? WAY_ELSEWHERE : WAY_DIRECT), 0,
            load_and_wait_for_the_late_stream);
}
END_TEST

/* Each buffer is freed, and the next takes its address. They cross chunks. */
static void churn_buffers(void)
{
    const size_t size = (2 << 20) + 4096;
    test_allocator_t allocator;
    CUdeviceptr address;
    uint64_t copies;

    CU_CHECK(test_allocator_init(&allocator, job.variant, 0));
    for (int32_t turn = 0; turn < 4; ++turn) {
        ucp_ext_coll_array_t array = {
                .length = 8192, .is_on_gpu = 1, .dtype = "int32"};

        CU_CHECK(test_alloc(&allocator, size, &address));
        array.buffer = (void *)(address + size - array.length);
        job_array_fill(&array, turn);
        job_do(job_all_reduce(&array, 1));
        job_array_expect(&array, 3 * turn, 3);
        CU_CHECK(test_free(&allocator, address, size));
    }

    copies = job_sum(test_rc_counter("copies"));
    if ((job.variant == TEST_ALLOC_PLAIN) || (job.variant == TEST_ALLOC_VMM) ||
        (job.variant == TEST_ALLOC_POOL)) {
        ck_assert_uint_eq(copies, 0);
    }
    CU_CHECK(test_allocator_cleanup(&allocator));
}

START_TEST(every_allocator_serves_and_may_free)
{
    job_run(options_for(WAY_DIRECT), _i, churn_buffers);
}
END_TEST

static void refuse_mappings(void)
{
    test_emulator()->fail_call("cuIpcOpenMemHandle", CUDA_ERROR_INVALID_CONTEXT,
                               0, EMU_FAIL_ALWAYS);
    job_check_group(job.group, job.size, true);
    job_check_group(job.group, job.size, true);
}

START_TEST(a_launcher_that_cannot_map_leaves_it_to_list_transfers)
{
    test_require_emulator();
    job_run(options_for(WAY_DIRECT), 0, refuse_mappings);
}
END_TEST

static void count_callback(void *count)
{
    ++*(atomic_int *)count;
}

/* Beside a capture in global mode, which any careless call would invalidate */
static void queue_and_look_away(void)
{
    const ucp_ext_coll_array_t array = job_array(is_on_gpu(false), 100, 1);
    const double deadline            = ext_deadline(EXT_PATIENCE_MS);
    ucp_ext_coll_request_h requests[4];
    static atomic_int count;
    CUstream captured = NULL;
    CUgraph graph;

    job_check_group(job.group, job.size, is_on_gpu(false));
    if (job.rank > 0) {
        job_barrier();
    } else if (job.stream != NULL) {
        captured = ext_stream_create();
        CU_CHECK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    }

    for (size_t i = 0; i < TEST_ARRAY_SIZE(requests); ++i) {
        requests[i] = job_start(job.group, job_all_reduce(&array, 1));
        if (ucp_ext_coll_request_notify(requests[i], count_callback, &count) ==
            UCS_OK) {
            ck_assert_uint_gt(job.rank, 0);
            ++count;
        }
        ucp_ext_coll_request_free(requests[i]);
    }
    if (job.rank == 0) {
        job_barrier();
    }

    while (count < (int)TEST_ARRAY_SIZE(requests)) {
        ck_assert(test_time_seconds() < deadline);
        test_sleep_ms(1);
    }
    if (captured != NULL) {
        CU_CHECK(cuStreamEndCapture(captured, &graph));
    }
    job_array_expect(&array, 81, 81);
}

START_TEST(queued_collectives_end_in_order_with_no_waiter)
{
    job_run(options_for(_i), _i, queue_and_look_away);
}
END_TEST

static void *use_group(void *group)
{
    test_use_device(0);
    for (int turn = 0; turn < 30; ++turn) {
        job_check_group(group, job.size, turn % 3);
    }
    return NULL;
}

static void use_many_groups(void)
{
    ucp_ext_coll_group_h groups[20];
    pthread_t threads[3];
    size_t descriptors;

    job_check_group(job.group, job.size, false);
    job_barrier();
    descriptors = test_count_descriptors();
    for (size_t i = 0; i < TEST_ARRAY_SIZE(groups); ++i) {
        groups[i] = job_group_create(job.size, "one of many");
    }
    ck_assert_uint_le(test_count_descriptors(), descriptors);

    for (size_t i = 0; i < TEST_ARRAY_SIZE(threads); ++i) {
        ck_assert_int_eq(
                pthread_create(&threads[i], NULL, use_group, groups[i]), 0);
    }
    for (size_t i = 0; i < TEST_ARRAY_SIZE(threads); ++i) {
        pthread_join(threads[i], NULL);
    }

    for (size_t i = 0; i < TEST_ARRAY_SIZE(groups); ++i) {
        ucp_ext_coll_group_destroy(groups[i]);
    }
    ck_assert_uint_eq(test_count_memory_maps("*ucp_ext-group*"), 1);
}

START_TEST(groups_take_no_descriptors_and_serve_a_thread_each)
{
    job_run(options_for(WAY_DIRECT), 0, use_many_groups);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("collective results");
    TCase *tcase = test_add_case(suite, "plans", test_require_tcp, NULL);

    tcase_add_loop_test(tcase, every_kind_gives_its_result, 0, WAY_LAST);
    tcase_add_loop_test(tcase, a_long_array_is_reduced_in_passes, WAY_HOST,
                        WAY_OWN_GPUS);

    tcase = test_add_case(suite, "arithmetic", test_require_tcp, NULL);
    tcase_add_test(tcase, the_kernel_gives_the_bits_that_the_host_does);
    tcase_add_loop_test(tcase, reductions_keep_their_promises, 0, 2);

    tcase = test_add_case(suite, "streams", test_require_tcp, NULL);
    tcase_add_test(tcase, the_last_rank_to_arrive_launches_the_only_kernel);
    tcase_add_loop_test(tcase, a_barrier_waits_for_every_stream, 0, 2);
    tcase_add_loop_test(tcase, queued_collectives_end_in_order_with_no_waiter,
                        0, WAY_OWN_GPUS);
    tcase_add_test(tcase, groups_take_no_descriptors_and_serve_a_thread_each);

    tcase = test_add_case(suite, "memory", test_require_tcp, NULL);
    tcase_add_loop_test(tcase, every_allocator_serves_and_may_free, 0,
                        TEST_ALLOC_LAST);
    tcase_add_loop_test(tcase, pieces_share_keys_and_collectives_share_an_event,
                        0, 2);
    tcase_add_test(tcase,
                   a_launcher_that_cannot_map_leaves_it_to_list_transfers);
    return test_run_suite(suite);
}
