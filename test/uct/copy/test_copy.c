/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Puts and gets move the right bytes, by the right means */

#include "rc_fixture.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MODEL_SLOTS     50
#define MODEL_SLOT_SIZE (RC_BUFFER_SIZE / MODEL_SLOTS)

/* What the two buffers should hold */
typedef struct {
    uint8_t local[RC_BUFFER_SIZE];
    uint8_t remote[RC_BUFFER_SIZE];
} model_t;

static model_t *model_create(void)
{
    model_t *model = malloc(sizeof(*model));

    CU_CHECK(cuMemcpyDtoH(model->local, rc.local, RC_BUFFER_SIZE));
    rc_owner_read(&rc.owner, rc.remote.address, RC_BUFFER_SIZE, model->remote);
    return model;
}

static void model_check_and_free(model_t *model)
{
    model_t *actual = model_create();

    ck_assert_msg(memcmp(actual->local, model->local, RC_BUFFER_SIZE) == 0,
                  "the local buffer is wrong");
    ck_assert_msg(memcmp(actual->remote, model->remote, RC_BUFFER_SIZE) == 0,
                  "the remote buffer is wrong");
    free(actual);
    free(model);
}

static void model_copy(model_t *model, bool is_put, size_t local, size_t remote,
                       size_t length)
{
    UCS_EXPECT((is_put ? rc_put : rc_get)(rc.ep, rc.local + local, length,
                                          rc.remote.address + remote, &rc.rkey,
                                          NULL),
               UCS_INPROGRESS);
    memcpy(is_put ? &model->remote[remote] : &model->local[local],
           is_put ? &model->local[local] : &model->remote[remote], length);
}

/* A limit of 1000 mixes memcpy with the other path in one burst */
static const struct {
    const char *kernel_max_size;
    const char *detour;
} paths[] = {{"8m", "off"},
             {"0", "off"},
             {"1000", "off"},
             {"8m", "on"},
             {"1000", "auto"}};

START_TEST(any_length_and_alignment_arrives)
{
    uint64_t random = _i;

    setenv("UCX_CUDA_IPC_RC_KERNEL_MAX_SIZE", paths[_i].kernel_max_size, 1);
    setenv("UCX_CUDA_IPC_RC_DETOUR", paths[_i].detour, 1);
    rc_setup();
    for (int round = 0; round < 12; ++round) {
        model_t *model = model_create();

        for (size_t slot = 0; slot < MODEL_SLOTS; ++slot) {
            const size_t length = 1 +
                                  test_random(&random,
                                              2u << test_random(&random, 16));
            const size_t local = (slot * MODEL_SLOT_SIZE) +
                                 test_random(&random, 64);
            const size_t skew = test_random(&random, 8)
                                << (2 * test_random(&random, 3));

            model_copy(model, test_random(&random, 2), local, local + skew,
                       length);
        }
        rc_node_flush(&rc.node);
        model_check_and_free(model);
    }
    rc_teardown();
}
END_TEST

START_TEST(lone_copies_of_every_short_length_arrive)
{
    model_t *model = model_create();
    size_t offset  = 0;

    for (size_t length = 1; length <= 300; ++length) {
        model_copy(model, length % 3 != 0, offset, offset + (length % 17),
                   length);
        rc_node_flush(&rc.node);
        offset += length + 33;
    }
    model_check_and_free(model);
}
END_TEST

START_TEST(every_pair_of_alignments_arrives)
{
    const size_t lengths[] = {15, 31, 48, 63, 1000};
    model_t *model         = model_create();
    size_t slot            = 0;

    for (size_t pair = 0; pair < 16 * 16; ++pair) {
        for (size_t i = 0; i < TEST_ARRAY_SIZE(lengths); ++i, slot += 2048) {
            model_copy(model, true, slot + (pair / 16), slot + (pair % 16),
                       lengths[i]);
        }
    }
    rc_node_flush(&rc.node);
    model_check_and_free(model);
}
END_TEST

START_TEST(iov_is_gathered_and_scattered)
{
    const size_t lengths[] = {5, 0, 40000, 16, 777};
    model_t *model         = model_create();
    uct_iov_t iov[TEST_ARRAY_SIZE(lengths)];
    size_t remote = 3;
    rc_completion_t comp;

    for (size_t i = 0; i < TEST_ARRAY_SIZE(lengths); ++i) {
        const size_t local = (TEST_ARRAY_SIZE(lengths) - i) * 100001;

        iov[i] = (uct_iov_t){.buffer = (void *)(rc.local + local),
                             .length = lengths[i],
                             .count  = 1};
        memcpy(_i ? &model->remote[remote] : &model->local[local],
               _i ? &model->local[local] : &model->remote[remote], lengths[i]);
        remote += lengths[i];
    }

    rc_completion_init(&comp, 1);
    UCS_EXPECT((_i ? uct_ep_put_zcopy : uct_ep_get_zcopy)(
                       rc.ep, iov, TEST_ARRAY_SIZE(iov), rc.remote.address + 3,
                       rc.rkey.rkey, &comp.uct),
               UCS_INPROGRESS);
    UCS_CHECK(rc_node_wait(&rc.node, &comp));
    model_check_and_free(model);
}
END_TEST

START_TEST(a_burst_leaves_in_batches)
{
    uint64_t launches;
    test_gate_t gate;

    rc_hold(rc.ep, &gate);
    launches = test_rc_counter("kernel_launches");

    /* The first finds the stream empty, and starts at once */
    for (size_t i = 0; i < 1 + (3 * 64) + 10; ++i) {
        UCS_EXPECT(rc_put_at(rc.ep, i * 4096, 4096, NULL), UCS_INPROGRESS);
    }
    ck_assert_uint_eq(test_rc_counter("kernel_launches") - launches, 1 + 3);

    /* At the latest, the first progress call that sees no new copy */
    uct_iface_progress(rc.node.iface);
    uct_iface_progress(rc.node.iface);
    ck_assert_uint_eq(test_rc_counter("kernel_launches") - launches, 1 + 3 + 1);

    test_gate_cleanup(&gate);
    rc_node_flush(&rc.node);
    rc_owner_expect(&rc.owner, rc.remote.address, 203 * 4096, RC_LOCAL_SEED);
    ck_assert_uint_eq(test_rc_counter("copies"), 1 + 203);
    ck_assert_uint_eq(test_rc_counter("bytes"), 1 + (203 * 4096));
}
END_TEST

static void setup_graphs(void)
{
    setenv("UCX_CUDA_IPC_RC_GRAPH_AFTER", "0", 1);
    rc_setup();
}

/* Also shows that making a graph does not wait for the GPU */
START_TEST(a_running_graph_is_not_updated)
{
    model_t *model;
    test_gate_t gate;
    CUstream stream = rc_find_stream(rc.ep);

    model = model_create();
    test_gate_init(&gate);
    test_gate_park(&gate, stream);
    for (size_t i = 0; i < 10; ++i) {
        model_copy(model, true, i * 100000, (i * 100000) + i, 70000);
        UCS_EXPECT(uct_ep_flush(rc.ep, 0, NULL), UCS_INPROGRESS);
    }
    ck_assert_uint_eq(test_rc_counter("graph_launches"), 1 + 4);

    test_gate_cleanup(&gate);
    rc_node_flush(&rc.node);
    model_copy(model, false, 2000000, 2000000, 1);
    rc_node_flush(&rc.node);
    ck_assert_uint_eq(test_rc_counter("graph_launches"), 1 + 4 + 1);
    model_check_and_free(model);
}
END_TEST

/* The graphs change kernels both ways, and do so while the GPU is held */
START_TEST(a_graph_takes_a_batch_of_any_size)
{
    const size_t counts[] = {1, 128, 3, 40, 100};
    model_t *model;
    CUstream stream;

    setenv("UCX_CUDA_IPC_RC_BATCH_SIZE", "128", 1);
    setup_graphs();
    stream = rc_find_stream(rc.ep);
    for (size_t round = 0; round < 2 * TEST_ARRAY_SIZE(counts); ++round) {
        const uint64_t launches = test_rc_counter("graph_launches");
        test_gate_t gate;

        model = model_create();
        test_gate_init(&gate);
        test_gate_park(&gate, stream);

        /* The first leaves alone, and the others as one batch */
        for (size_t i = 0; i <= counts[round % TEST_ARRAY_SIZE(counts)]; ++i) {
            model_copy(model, true, (i * 20000) + round, i * 20000, 19000);
        }
        UCS_EXPECT(uct_ep_flush(rc.ep, 0, NULL), UCS_INPROGRESS);
        ck_assert_uint_eq(test_rc_counter("graph_launches") - launches, 2);

        test_gate_cleanup(&gate);
        rc_node_flush(&rc.node);
        model_check_and_free(model);
    }
    rc_teardown();
}
END_TEST

START_TEST(without_graphs_the_kernel_is_launched)
{
    test_require_emulator()->fail_call("cuGraphInstantiateWithFlags",
                                       CUDA_ERROR_OUT_OF_MEMORY, 0, 1);
    UCS_EXPECT(rc_put_at(rc.ep, 0, 4096, NULL), UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    rc_owner_expect(&rc.owner, rc.remote.address, 4096, RC_LOCAL_SEED);
    ck_assert_uint_eq(test_rc_counter("graph_launches"), 0);
}
END_TEST

START_TEST(a_lone_copy_needs_no_progress)
{
    UCS_EXPECT(rc_put_at(rc.ep, 0, 4096, NULL), UCS_INPROGRESS);
    CU_CHECK(cuCtxSynchronize());
    rc_owner_expect(&rc.owner, rc.remote.address, 4096, RC_LOCAL_SEED);
    rc_node_flush(&rc.node);
}
END_TEST

START_TEST(a_large_copy_goes_by_memcpy)
{
    const size_t length      = (24u << 20) + 1;
    const CUdeviceptr local  = test_alloc_pattern(length, 7);
    const rc_remote_t remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN,
                                              length, 8);
    uct_rkey_bundle_t rkey;

    UCS_CHECK(uct_rkey_unpack(rc.node.component, remote.key, &rkey));
    UCS_EXPECT(rc_put(rc.ep, local, length, remote.address, &rkey, NULL),
               UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    rc_owner_expect(&rc.owner, remote.address, length, 7);
    ck_assert_uint_eq(test_rc_counter("memcpy_launches"), 1);
    ck_assert_uint_eq(test_rc_counter("kernel_launches"), 0);
    UCS_CHECK(uct_rkey_release(rc.node.component, &rkey));
}
END_TEST

START_TEST(a_host_buffer_works_as_the_local_side)
{
    uint8_t data[1000];

    UCS_EXPECT(rc_get(rc.ep, (CUdeviceptr)data, sizeof(data), rc.remote.address,
                      &rc.rkey, NULL),
               UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    UCS_EXPECT(rc_put(rc.ep, (CUdeviceptr)data, sizeof(data),
                      rc.remote.address + 5000, &rc.rkey, NULL),
               UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    rc_owner_expect(&rc.owner, rc.remote.address + 5000, sizeof(data),
                    RC_REMOTE_SEED);
}
END_TEST

START_TEST(bad_operations_are_refused)
{
    const rc_remote_t part = rc_owner_pack(&rc.owner, rc.remote.address + 4096,
                                           4096);
    const uct_rkey_bundle_t no_key = {.rkey = UCT_INVALID_RKEY};
    uct_iov_t iov[17]              = {{.buffer = (void *)rc.local,
                                       .length = 8,
                                       .stride = 16,
                                       .count  = 2}};
    uct_rkey_bundle_t rkey;

    UCS_CHECK(uct_rkey_unpack(rc.node.component, part.key, &rkey));
    UCS_EXPECT(rc_put(rc.ep, rc.local, 1, part.address - 1, &rkey, NULL),
               UCS_ERR_INVALID_ADDR);
    UCS_EXPECT(rc_get(rc.ep, rc.local, 4096, part.address + 1, &rkey, NULL),
               UCS_ERR_INVALID_ADDR);
    UCS_EXPECT(rc_put(rc.ep, rc.local, SIZE_MAX, part.address + 1, &rkey, NULL),
               UCS_ERR_INVALID_ADDR);
    test_log_expect("outside its key");
    UCS_EXPECT(rc_put(rc.ep, rc.local + RC_BUFFER_SIZE - 1, 2, part.address,
                      &rkey, NULL),
               UCS_ERR_INVALID_ADDR);
    test_log_expect("runs past its allocation");
    UCS_EXPECT(rc_put(rc.ep, rc.local, 1, part.address, &no_key, NULL),
               UCS_ERR_INVALID_PARAM);
    test_log_expect("needs a local buffer and a cuda_rc key");
    UCS_EXPECT(uct_ep_put_zcopy(rc.ep, iov, 1, part.address, rkey.rkey, NULL),
               UCS_ERR_INVALID_PARAM);
    test_log_expect("strided");
    UCS_EXPECT(uct_ep_put_zcopy(rc.ep, iov, 17, part.address, rkey.rkey, NULL),
               UCS_ERR_INVALID_PARAM);
    test_log_expect("at most 16");

    UCS_CHECK(rc_put(rc.ep, rc.local, 0, part.address, &rkey, NULL));
    UCS_CHECK(uct_ep_flush(rc.ep, 0, NULL));
    rc_owner_expect(&rc.owner, rc.remote.address, RC_BUFFER_SIZE,
                    RC_REMOTE_SEED);
    UCS_CHECK(uct_rkey_release(rc.node.component, &rkey));
}
END_TEST

static void *put_without_a_context(void *remote_arg)
{
    const rc_remote_t *remote = remote_arg;
    uct_rkey_bundle_t rkey;
    CUcontext current;

    UCS_CHECK(uct_rkey_unpack(rc.node.component, remote->key, &rkey));
    UCS_EXPECT(rc_put(rc.ep, rc.local, remote->length, remote->address, &rkey,
                      NULL),
               UCS_INPROGRESS);
    while (uct_ep_flush(rc.ep, 0, NULL) == UCS_INPROGRESS) {
        if (rc_node_arm(&rc.node) == UCS_OK) {
            ck_assert(rc_node_is_woken(&rc.node, 10000));
        }
        uct_worker_progress(rc.node.worker);
    }
    UCS_CHECK(uct_rkey_release(rc.node.component, &rkey));

    CU_CHECK(cuCtxGetCurrent(&current));
    ck_assert_ptr_null(current);
    return NULL;
}

START_TEST(a_thread_needs_no_context)
{
    rc_remote_t remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN,
                                        RC_BUFFER_SIZE, 9);
    pthread_t thread;

    ck_assert_int_eq(
            pthread_create(&thread, NULL, put_without_a_context, &remote), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    rc_owner_expect(&rc.owner, remote.address, remote.length, RC_LOCAL_SEED);
}
END_TEST

START_TEST(a_graph_capture_survives)
{
    rc_remote_t remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN,
                                        RC_BUFFER_SIZE, 9);
    CUstream stream;
    pthread_t thread;
    CUgraph graph;

    CU_CHECK(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    CU_CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    ck_assert_int_eq(
            pthread_create(&thread, NULL, put_without_a_context, &remote), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    UCS_EXPECT(rc_put_at(rc.ep, 0, 100, NULL), UCS_INPROGRESS);
    uct_ep_destroy(rc.ep);
    rc.ep = NULL;
    CU_CHECK(cuStreamEndCapture(stream, &graph));
    CU_CHECK(cuGraphDestroy(graph));
}
END_TEST

START_TEST(the_legacy_stream_holds_nothing_up)
{
    test_gate_t gate;

    test_gate_init(&gate);
    test_gate_park(&gate, CU_STREAM_LEGACY);
    UCS_EXPECT(rc_put_at(rc.ep, 0, 4096, NULL), UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    test_gate_cleanup(&gate);
    rc_owner_expect(&rc.owner, rc.remote.address, 4096, RC_LOCAL_SEED);
}
END_TEST

int main(void)
{
    Suite *suite    = suite_create("copy");
    TCase *settings = test_add_case(suite, "settings", NULL, NULL);
    TCase *copy     = test_add_case(suite, "defaults", rc_setup, rc_teardown);
    TCase *graphs   = test_add_case(suite, "graphs", setup_graphs, rc_teardown);

    tcase_add_loop_test(settings, any_length_and_alignment_arrives, 0,
                        TEST_ARRAY_SIZE(paths));
    tcase_add_test(settings, a_graph_takes_a_batch_of_any_size);
    tcase_add_test(copy, lone_copies_of_every_short_length_arrive);
    tcase_add_loop_test(copy, iov_is_gathered_and_scattered, 0, 2);
    tcase_add_test(copy, every_pair_of_alignments_arrives);
    tcase_add_test(copy, a_burst_leaves_in_batches);
    tcase_add_test(copy, a_lone_copy_needs_no_progress);
    tcase_add_test(copy, a_large_copy_goes_by_memcpy);
    tcase_add_test(copy, a_host_buffer_works_as_the_local_side);
    tcase_add_test(copy, bad_operations_are_refused);
    tcase_add_test(copy, a_thread_needs_no_context);
    tcase_add_test(copy, a_graph_capture_survives);
    tcase_add_test(copy, the_legacy_stream_holds_nothing_up);
    tcase_add_test(graphs, every_pair_of_alignments_arrives);
    tcase_add_test(graphs, a_running_graph_is_not_updated);
    tcase_add_test(graphs, without_graphs_the_kernel_is_launched);
    tcase_add_test(graphs, a_graph_capture_survives);
    return test_run_suite(suite);
}
