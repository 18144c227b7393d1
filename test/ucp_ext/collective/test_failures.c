/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Bad calls, and ranks that disagree, are late or die. Odd variants have no
 * board. */

#include "job.h"

#include <ucp_ext/collective/types.h>

#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHORT_TIMEOUT 0.2

static void run(int variant, unsigned doomed, void (*function)(void))
{
    job_run((job_options_t){.size         = 3,
                            .has_no_board = variant % 2,
                            .doomed       = doomed},
            variant, function);
}

static ucp_ext_coll_params_t impatient(ucp_ext_coll_params_t params)
{
    params.field_mask |= UCP_EXT_COLL_PARAM_FIELD_TIMEOUT;
    params.timeout = SHORT_TIMEOUT;
    return params;
}

static void expect_refusal(ucp_ext_coll_params_t params, ucs_status_t status,
                           const char *text)
{
    ucp_ext_coll_request_h request;

    UCS_EXPECT(ucp_ext_coll_start(job.group, &params, &request), status);
    job_expect_error(text);
}

#define EXPECT_REFUSAL(_change, _status, _text) \
    do { \
        ucp_ext_coll_array_t input = good, output = good; \
        ucp_ext_coll_params_t params = job_all_reduce(&input, 1); \
        params.outputs               = &output; \
        _change; \
        expect_refusal(params, UCS_ERR_##_status, _text); \
    } while (0)

static void refuse_bad_calls(void)
{
    const ucp_ext_coll_array_t good = job_array(true, 64, 0);
    CUgraph graph;

    EXPECT_REFUSAL((params.kind = UCP_EXT_COLL_REDUCE, params.root = 3),
                   INVALID_PARAM, "no rank 3");
    EXPECT_REFUSAL(params.op = UCP_EXT_COLL_NUM_OPS, INVALID_PARAM,
                   "no reduction");
    EXPECT_REFUSAL(params.kind = UCP_EXT_COLL_ALL_GATHER, INVALID_PARAM,
                   "1 inputs for every 3 outputs");
    EXPECT_REFUSAL(params.kind = UCP_EXT_COLL_BARRIER, INVALID_PARAM,
                   "no arrays");
    EXPECT_REFUSAL(input.dtype = "text", INVALID_PARAM,
                   "cannot reduce text by SUM");
    EXPECT_REFUSAL(input.dtype = NULL, INVALID_PARAM, "a dtype's name");
    EXPECT_REFUSAL(input.ndim = 2, INVALID_PARAM, "lacks its shape");
    EXPECT_REFUSAL(input.buffer = NULL, INVALID_PARAM, "no memory");
    EXPECT_REFUSAL(input.length = 7, INVALID_PARAM, "no whole and aligned");
    EXPECT_REFUSAL(output.length = 8, INVALID_PARAM,
                   "sends itself int32[64], but expects int32[2]");
    EXPECT_REFUSAL(output.length = input.length = 1 << 30, INVALID_PARAM,
                   "no live allocation");
    EXPECT_REFUSAL(output.buffer = (char *)good.buffer + 4, ALREADY_EXISTS,
                   "overlaps");
    EXPECT_REFUSAL(params.field_mask = 0, INVALID_PARAM, "need a stream");

    CU_CHECK(cuStreamBeginCapture(job.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_REFUSAL((void)0, UNSUPPORTED, "cannot capture all_reduce");
    CU_CHECK(cuStreamEndCapture(job.stream, &graph));
}

static void refuse_on_one_rank(void)
{
    if (job.rank == 0) {
        refuse_bad_calls();
    }
    job_check_group(job.group, job.size, true);
}

START_TEST(a_bad_call_leaves_the_group_usable)
{
    run(0, 0, refuse_on_one_rank);
}
END_TEST

static void disagree_in_the_last_round(void)
{
    ucp_ext_coll_array_t arrays[70] = {{0}};
    ucp_ext_coll_request_h first, second;
    ucp_ext_coll_params_t params = job_all_reduce(arrays,
                                                  TEST_ARRAY_SIZE(arrays));

    for (size_t i = 0; i < TEST_ARRAY_SIZE(arrays); ++i) {
        arrays[i] = job_array(true, 4 + ((i == 69) && (job.rank == 2)), 1);
    }

    if (job.rank > 0) {
        job_barrier();
    }
    first  = job_start(job.group, params);
    second = (job.rank == 0) ? job_start(job.group, params) : NULL;
    if (job.rank == 0) {
        job_barrier();
        job_finish(second, UCS_ERR_CONNECTION_RESET,
                   "the group has failed: rank");
    }

    job_finish(first, UCS_ERR_INVALID_PARAM,
               "rank 10 called all_reduce(SUM, int32[4], as item 70 of 70) and "
               "rank 12 called all_reduce(SUM, int32[5], as item 70 of 70)");
    expect_refusal(params, UCS_ERR_CONNECTION_RESET, "the group has failed");
    job_array_expect(&arrays[0], 1, 1);
}

START_TEST(no_data_moves_between_ranks_that_disagree)
{
    run(_i, 0, disagree_in_the_last_round);
}
END_TEST

static void mix_devices(void)
{
    const ucp_ext_coll_array_t array = job_array(job.rank == 1, 4, 0);
    ucp_ext_coll_params_t params     = job_all_reduce(&array, 1);

    params.field_mask |= UCP_EXT_COLL_PARAM_FIELD_FLAGS;
    params.flags = (job.rank == 2) ? UCP_EXT_COLL_FLAG_HOST_ONLY : 0;
    job_finish(job_start(job.group, params), UCS_ERR_INVALID_PARAM,
               "CPU alone on rank 12 met one on the GPU of rank 11");
}

START_TEST(a_call_for_the_host_alone_meets_no_gpu_array)
{
    run(0, 0, mix_devices);
}
END_TEST

/* Rank 1 waits in another group, and rank 2 does something else */
static void stay_away(void)
{
    const ucp_ext_coll_array_t array = job_array(true, 4, 0);
    ucp_ext_coll_group_h pair        = job_group_create(2, "pair");
    ucp_ext_coll_request_h request   = NULL;

    job_check_group(job.group, job.size, true);
    if (job.rank == 1) {
        request = job_start(pair, job_all_reduce(&array, 1));
    } else if (job.rank == 2) {
        ucp_ext_coll_set_last_call("a long nap");
    }

    job_barrier();
    if (job.rank == 0) {
        request = job_start(job.group, impatient(job_all_reduce(&array, 1)));
        job_expect(
                request, UCS_ERR_TIMED_OUT,
                "rank 11 and rank 12 did not answer within the timeout of 0.2 "
                "s; rank 10 waited in all_reduce(SUM, int32[4]), number 2");
        job_finish(request, UCS_ERR_TIMED_OUT,
                   job.variant ? "the last call of rank 12 in this group was "
                                 "all_reduce(SUM, int32[100]), number 1" :
                                 "the last call of rank 11 was all_reduce(SUM, "
                                 "int32[4]), number 1 in group pair; the last "
                                 "call of rank 12 was a long nap");
        request = job_start(pair, job_all_reduce(&array, 1));
    }

    /* The others hear of it, and the other group goes on */
    while (ucp_ext_coll_group_check_status(job.group, job.rank) == UCS_OK) {
        test_sleep_ms(1);
    }
    job_expect_error("the group has failed: rank 11 and rank 12 did not");
    if (pair != NULL) {
        job_finish(request, UCS_OK, "");
        job_array_expect(&array, 0, 2);
        ucp_ext_coll_group_destroy(pair);
    }
}

START_TEST(a_timeout_names_each_absent_rank_and_its_last_call)
{
    run(_i, 0, stay_away);
}
END_TEST

static void come_too_late(void)
{
    const ucp_ext_coll_array_t array = job_array(true, 4, 1);
    ucp_ext_coll_params_t params     = job_all_reduce(&array, 1);
    ucp_ext_coll_request_h request;
    ext_slow_t slow;

    job_check_group(job.group, job.size, true);
    slow          = ext_slow_create();
    params.stream = (job.rank == 1) ? slow.stream : job.stream;
    if (job.rank > 0) {
        request = job_start(job.group, params);
        job_barrier();
    } else {
        job_barrier();
        request = job_start(job.group, impatient(params));
        job_expect(request, UCS_ERR_TIMED_OUT, "the GPU work of rank 11");
    }

    /* The late rank would be the launcher, and may not have heard yet */
    job_barrier();
    ext_slow_finish(&slow);
    job_finish(request, UCS_ERR_TIMED_OUT, "the GPU work of rank 11");
    job_barrier();
    job_array_expect(&array, 1, 1);
}

START_TEST(no_kernel_starts_after_a_rank_has_given_up)
{
    run(0, 0, come_too_late);
}
END_TEST

/* Rank 1 launches, and the gate holds its kernel up */
static ucp_ext_coll_request_h hold_a_kernel(const ucp_ext_coll_array_t *array,
                                            test_gate_t *gate)
{
    ucp_ext_coll_params_t params = job_all_reduce(array, 1);
    ucp_ext_coll_request_h request;
    ext_slow_t slow;

    job_check_group(job.group, job.size, true);
    test_gate_init(gate);
    slow = ext_slow_create();
    if (job.rank == 1) {
        test_gate_park(gate, job_library_stream());
        params.stream = slow.stream;
    }

    request = job_start(job.group, params);
    CU_CHECK(cuStreamSynchronize(job.stream));
    job_barrier();
    for (int turn = 0; turn < 2; ++turn) {
        UCS_EXPECT(ucp_ext_coll_request_wait(request, 5 * EXT_GRACE_MS / 1e3),
                   UCS_INPROGRESS);
        job_barrier();
        test_gate_open(&slow.gate);
        CU_CHECK(cuStreamSynchronize(slow.stream));
    }
    return request;
}

static void await_release(ucp_ext_coll_request_h request)
{
    const double deadline = ext_deadline(EXT_PATIENCE_MS);

    while (!job_is_released(request)) {
        ck_assert_msg(test_time_seconds() < deadline, "rank %u", job.rank);
        test_sleep_ms(1);
    }
    ucp_ext_coll_request_free(request);
}

/* The library's thread may have a reference to the group for a moment */
static void await_no_board(void)
{
    const double deadline = ext_deadline(EXT_PATIENCE_MS);

    while (test_count_memory_maps("*ucp_ext-group*") > 0) {
        ck_assert(test_time_seconds() < deadline);
        test_sleep_ms(1);
    }
}

/* In variant 2, the launcher dies */
static void give_up_on_a_kernel(void)
{
    const ucp_ext_coll_array_t array = job_array(true, 4, 1);
    test_gate_t gate;
    ucp_ext_coll_request_h request = hold_a_kernel(&array, &gate);

    if ((job.variant == 2) && (job.rank == 1)) {
        job_die();
    } else if ((job.variant != 2) && (job.rank == 0)) {
        ucp_ext_coll_group_close(job.group, "enough");
    }
    if (job.rank != 1) {
        job_expect(request, UCS_ERR_CONNECTION_RESET,
                   (job.variant == 2) ? "rank 11 is gone" :
                                        "rank 10 closed the group: enough");
        test_sleep_ms(EXT_GRACE_MS);
    }

    ck_assert(!job_is_released(request));
    job_barrier();
    test_gate_open(&gate);
    if (job.variant == 2) {
        ucp_ext_coll_request_free(request);
        ucp_ext_coll_group_destroy(job.group);
        job.group = NULL;
        await_no_board();
        return;
    }

    await_release(request);
    job_array_expect(&array, 3, 3);
}

START_TEST(arrays_stay_in_use_while_a_kernel_may_write_them)
{
    run(2 * _i, _i, give_up_on_a_kernel);
}
END_TEST

static void *close_worker(void *unused)
{
    (void)ucp_ext_list_worker_close(job.worker);
    return NULL;
}

/* The variant is the rank that closes */
static void close_under_a_kernel(void)
{
    const ucp_ext_coll_array_t array = job_array(true, 4, 1);
    const unsigned leaver            = job.variant;
    test_gate_t gate;
    ucp_ext_coll_request_h request = hold_a_kernel(&array, &gate);
    pthread_t thread               = 0;

    if (job.rank == leaver) {
        ucp_ext_coll_group_close(job.group, "enough");
        ck_assert_int_eq(pthread_create(&thread, NULL, close_worker, NULL), 0);
    }
    while ((job.rank != leaver) &&
           (ucp_ext_list_peer_check_status(job.peers[leaver]) == UCS_OK)) {
        test_sleep_ms(1);
    }

    test_sleep_ms(10 * EXT_GRACE_MS);
    ck_assert(!job_is_released(request));
    job_barrier();
    test_gate_open(&gate);
    await_release(request);
    job_array_expect(&array, 3, 3);
    if (job.rank == leaver) {
        pthread_join(thread, NULL);
        ck_assert(!test_is_emulator() ||
                  (test_emulator()->num_objects(EMU_OBJECT_IPC_MAPPING) == 0));
    }
}

START_TEST(a_worker_that_closes_under_a_kernel_keeps_no_memory)
{
    job_run((job_options_t){.size = 3}, _i, close_under_a_kernel);
}
END_TEST

/* In variants 2 and 3 it has made the call, and its stream has not come */
static void lose_a_rank(void)
{
    const ucp_ext_coll_array_t array = job_array(true, 4, 1);
    ucp_ext_coll_params_t params     = job_all_reduce(&array, 1);
    ucp_ext_coll_group_h pair        = job_group_create(2, "pair");
    ucp_ext_coll_request_h request   = NULL;

    job_check_group(job.group, job.size, true);
    if (job.rank == 2) {
        params.stream = ext_slow_create().stream;
    }
    if ((job.rank < 2) || (job.variant >= 2)) {
        request = job_start(job.group, params);
        UCS_EXPECT(ucp_ext_coll_request_wait(request, EXT_GRACE_MS / 1e3),
                   UCS_INPROGRESS);
    }

    job_barrier();
    if (job.rank == 2) {
        job_die();
    }
    job_finish(request, UCS_ERR_CONNECTION_RESET, "rank 12");
    job_check_group(pair, 2, true);
    ucp_ext_coll_group_destroy(pair);
}

START_TEST(a_dead_rank_is_named_and_other_groups_go_on)
{
    run(_i, 2, lose_a_rank);
}
END_TEST

static void leave_early(void)
{
    const ucp_ext_coll_array_t array = job_array(true, 4, 1);
    ucp_ext_coll_request_h request;

    job_check_group(job.group, job.size, true);
    if (job.rank == 1) {
        ucp_ext_coll_group_close(job.group, NULL);
        expect_refusal(job_all_reduce(&array, 1), UCS_ERR_CONNECTION_RESET,
                       "rank 11 closed the group");
    }
    while (ucp_ext_coll_group_check_status(job.group, 1) == UCS_OK) {
        test_sleep_ms(1);
    }

    if (job.rank == 2) {
        UCS_CHECK(ucp_ext_coll_group_check_status(job.group, 0));
    }
    job_barrier();
    if (job.rank == 0) {
        request = job_start(job.group, job_all_reduce(&array, 1));
        job_finish(request, UCS_ERR_CONNECTION_RESET,
                   "rank 11 closed the group");
    }
}

START_TEST(a_rank_that_has_left_fails_only_what_needs_it)
{
    run(_i, 0, leave_early);
}
END_TEST

/* Any rank may be the launcher, and rank 0 has the scratch of a short array */
static void fail_a_call(void)
{
    const char *call = job.variant ? "cuMemAlloc" : "cuLaunchKernel";
    const ucp_ext_coll_array_t array = job_array(true, 4, 1);

    test_emulator()->fail_call(call, CUDA_ERROR_OUT_OF_MEMORY, 0,
                               EMU_FAIL_ALWAYS);
    job_barrier();
    job_finish(job_start(job.group, job_all_reduce(&array, 1)),
               UCS_ERR_CONNECTION_RESET, "CUDA_ERROR_OUT_OF_MEMORY");
}

START_TEST(a_failure_on_one_rank_reaches_all)
{
    test_require_emulator();
    run(_i, 0, fail_a_call);
}
END_TEST

/* Rank 2's address leaves its key, or in variant 1 its alignment */
static void damage_an_address(void)
{
    ucp_ext_coll_array_t array   = job_array(true, 8, 1);
    ucp_ext_coll_params_t params = job_all_reduce(&array, 1);
    ucp_ext_coll_request_h request;
    ext_slow_t slow;

    job_check_group(job.group, job.size, true);
    slow          = ext_slow_create();
    params.stream = (job.rank == 1) ? slow.stream : job.stream;
    array.length /= 2;
    request = job_start(job.group, params);
    if (job.rank == 2) {
        ucp_ext_coll_seat_addresses(
                ucp_ext_coll_seat_of(job.group, 2), job.size,
                job.group->num_rounds)[0] += job.variant ? 1 : (1 << 30);
    }

    /* So that rank 1 launches */
    while (job.group->board->arrivals / UCP_EXT_COLL_BOARD_ARRIVAL <
           (2 * job.size) - 1) {
        test_sleep_ms(1);
    }
    job_barrier();
    ext_slow_finish(&slow);
    if (job.variant) {
        job_finish(request, UCS_ERR_CONNECTION_RESET, "address is damaged");
        job_array_expect(&array, 1, 1);
    } else {
        job_finish(request, UCS_OK, "");
        job_array_expect(&array, 3, 3);
    }
}

START_TEST(no_kernel_gets_a_damaged_address)
{
    job_run((job_options_t){.size = 3}, _i, damage_an_address);
}
END_TEST

static void fork_a_child(void)
{
    const ucp_ext_coll_array_t array = job_array(false, 4, 1);
    const pid_t child                = fork();
    int status;

    if (child == 0) {
        expect_refusal(job_all_reduce(&array, 1), UCS_ERR_REJECTED, "fork");
        ucp_ext_coll_group_destroy(job.group);
        ucp_ext_coll_shutdown();
        _exit(EXIT_SUCCESS);
    }

    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    job_check_group(job.group, job.size, false);
}

START_TEST(a_forked_child_is_refused_and_harms_nothing)
{
    job_run((job_options_t){.size = 2, .has_no_cuda = true}, 0, fork_a_child);
}
END_TEST

static void exit_while_waiting(void)
{
    const ucp_ext_coll_array_t array = job_array(true, 4, 1);
    ucp_ext_coll_request_h request;

    job_check_group(job.group, job.size, true);
    if (job.rank == 2) {
        while (ucp_ext_coll_group_check_status(job.group, 2) == UCS_OK) {
            test_sleep_ms(1);
        }
        return;
    }

    request = job_start(job.group, job_all_reduce(&array, 1));
    if (job.rank == 1) {
        test_sleep_ms(EXT_GRACE_MS);
        ucp_ext_coll_shutdown();
    }
    job_finish(request, UCS_ERR_CONNECTION_RESET, "rank 11 closed the group");
}

START_TEST(a_shutdown_fails_what_is_under_way)
{
    run(_i, 0, exit_while_waiting);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("collective failures");
    TCase *tcase = test_add_case(suite, "calls", test_require_tcp, NULL);

    tcase_add_test(tcase, a_bad_call_leaves_the_group_usable);
    tcase_add_loop_test(tcase, no_data_moves_between_ranks_that_disagree, 0, 2);
    tcase_add_test(tcase, a_call_for_the_host_alone_meets_no_gpu_array);
    tcase_add_loop_test(tcase, a_failure_on_one_rank_reaches_all, 0, 2);
    tcase_add_loop_test(tcase, no_kernel_gets_a_damaged_address, 0, 2);
    tcase_add_test(tcase, a_forked_child_is_refused_and_harms_nothing);

    tcase = test_add_case(suite, "timeouts", test_require_tcp, NULL);
    tcase_add_loop_test(
            tcase, a_timeout_names_each_absent_rank_and_its_last_call, 0, 2);
    tcase_add_test(tcase, no_kernel_starts_after_a_rank_has_given_up);

    tcase = test_add_case(suite, "endings", test_require_tcp, NULL);
    tcase_add_loop_test(tcase, arrays_stay_in_use_while_a_kernel_may_write_them,
                        0, 2);
    tcase_add_loop_test(
            tcase, a_worker_that_closes_under_a_kernel_keeps_no_memory, 0, 2);
    tcase_add_loop_test(tcase, a_dead_rank_is_named_and_other_groups_go_on, 0,
                        4);
    tcase_add_loop_test(tcase, a_rank_that_has_left_fails_only_what_needs_it, 0,
                        2);
    tcase_add_loop_test(tcase, a_shutdown_fails_what_is_under_way, 0, 2);
    return test_run_suite(suite);
}
