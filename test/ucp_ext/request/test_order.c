/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Random operations and gates, against a model of the ordering rules */

#include "ext_fixture.h"

#define NUM_SEEDS   25
#define NUM_OPS     40
#define NUM_GATED   3
#define IDLE_STREAM NUM_GATED
#define NO_STREAM   (NUM_GATED + 1)

typedef enum {
    OP_TAG_SEND,
    OP_AM_SEND,
    OP_TAG_RECV
} op_kind_t;

typedef struct {
    op_kind_t kind;
    unsigned stream;
    uint32_t gate; /* How many of its stream's gates it is behind */
    unsigned ep;
    ucp_tag_t tag; /* Or the AM id */
    ucp_tag_t mask;
    uint32_t payload;
    void *request;
    bool may_start;
    bool is_delivered;
} op_t;

/* A stream's gates are numbered, and its word counts the open ones */
static struct {
    CUstream stream;
    test_gate_t gate;
    uint32_t parked, opened;
} streams[NO_STREAM + 1];

static ucp_ep_h eps[2];
static op_t ops[NUM_OPS];
static unsigned num_ops, seed, num_overtakes, num_held_back;
static uint64_t random_state;
static bool is_unordered;

static bool look_alike(const op_t *a, const op_t *b)
{
    if (a->kind != b->kind) {
        return false;
    }
    return (a->kind == OP_TAG_RECV) ?
                   (((a->tag ^ b->tag) & a->mask & b->mask) == 0) :
                   ((a->ep == b->ep) && (a->tag == b->tag));
}

static bool must_precede(const op_t *earlier, const op_t *later)
{
    return ((earlier->stream == later->stream) &&
            (later->stream != NO_STREAM)) ||
           (!is_unordered && look_alike(earlier, later));
}

static void update_model(void)
{
    for (op_t *op = ops; op < ops + num_ops; ++op) {
        const bool is_ready = op->gate <= streams[op->stream].opened;

        op->may_start = is_ready;
        for (const op_t *earlier = ops; earlier < op; ++earlier) {
            op->may_start &= earlier->may_start || !must_precede(earlier, op);
        }
        num_held_back += is_ready && !op->may_start;
        num_overtakes += (op > ops) && op->may_start && !op[-1].may_start;
    }
}

static bool has_started(const op_t *op)
{
    return (op->kind == OP_TAG_RECV) ?
                   (ext_request_attr(op->request).transfer_time > 0) :
                   op->is_delivered;
}

/* Fails at once on an early start, so only a late one takes patience */
static bool agrees_with_model(void)
{
    bool agrees = true;

    for (unsigned i = 0; i < num_ops; ++i) {
        if (has_started(&ops[i]) && !ops[i].may_start) {
            ck_abort_msg("seed %u: operation %u started early", seed, i);
        }
        agrees &= has_started(&ops[i]) == ops[i].may_start;
    }
    return agrees;
}

static void settle(void)
{
    const double deadline = ext_deadline(EXT_PATIENCE_MS);

    update_model();
    do {
        ext_progress();
        if (test_time_seconds() > deadline) {
            ck_abort_msg("seed %u: an operation is held back", seed);
        }
    } while (!agrees_with_model());
}

/* "self" delivers within the send, so this is the order of starting */
static void deliver(uint32_t index)
{
    op_t *op = &ops[index];

    ck_assert(!op->is_delivered);
    for (const op_t *earlier = ops; earlier < op; ++earlier) {
        if (must_precede(earlier, op) && !earlier->is_delivered) {
            ck_abort_msg("seed %u: send %u overtook %td", seed, index,
                         earlier - ops);
        }
    }
    op->is_delivered = true;
}

static ucs_status_t on_message(void *arg, const void *header,
                               size_t header_length, void *data, size_t length,
                               const ucp_am_recv_param_t *param)
{
    deliver(*(const uint32_t *)data);
    return UCS_OK;
}

static void on_tag(void *request, ucs_status_t status,
                   const ucp_tag_recv_info_t *info, void *index)
{
    UCS_CHECK(status);
    deliver(*(const uint32_t *)index);
    ucp_request_free(request);
}

static void post_catch_all(uint32_t *index)
{
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                            UCP_OP_ATTR_FIELD_USER_DATA,
            .cb.recv   = on_tag,
            .user_data = index};

    ck_assert(UCS_PTR_IS_PTR(ucp_tag_recv_nbx(ucp->worker, index,
                                              sizeof(*index), 0, 0, &param)));
}

static void post(bool is_receive)
{
    static const ucp_tag_t masks[] = {EXT_FULL_TAG,
                                      EXT_FULL_TAG,
                                      EXT_FULL_TAG,
                                      EXT_FULL_TAG,
                                      7,
                                      6,
                                      5,
                                      3,
                                      0};
    static uint32_t inbox[NUM_OPS];
    op_t *op = &ops[num_ops];
    CUstream stream;

    *op        = (op_t){.payload = num_ops++};
    op->kind   = is_receive ? OP_TAG_RECV : test_random(&random_state, 2);
    op->stream = test_random(&random_state, NO_STREAM + 1);
    op->gate   = streams[op->stream].parked;
    op->ep     = test_random(&random_state, 2);
    op->tag    = test_random(&random_state, is_receive ? 8 : 2);
    op->mask   = masks[test_random(&random_state, TEST_ARRAY_SIZE(masks))];
    stream     = streams[op->stream].stream;

    if (op->kind == OP_TAG_RECV) {
        op->request = ucp_ext_tag_recv_nbx(ext, &op->payload, sizeof(uint32_t),
                                           op->tag, op->mask, stream, NULL);
    } else if (op->kind == OP_TAG_SEND) {
        post_catch_all(&inbox[op->payload]);
        op->request = ucp_ext_tag_send_nbx(ext, eps[op->ep], &op->payload,
                                           sizeof(uint32_t), op->tag, stream,
                                           NULL);
    } else {
        op->request = ucp_ext_am_send_nbx(ext, eps[op->ep], op->tag, NULL, 0,
                                          &op->payload, sizeof(uint32_t),
                                          stream, NULL);
    }
    ck_assert(!UCS_PTR_IS_ERR(op->request));
}

static void add_gate(unsigned index)
{
    CU_CHECK(cuStreamWaitValue32(
            streams[index].stream, streams[index].gate.device_word,
            ++streams[index].parked, CU_STREAM_WAIT_VALUE_GEQ));
}

static void open_gate(unsigned index)
{
    if (streams[index].opened < streams[index].parked) {
        __atomic_store_n(streams[index].gate.word, ++streams[index].opened,
                         __ATOMIC_RELEASE);
    }
}

/* UCP gives a message to the first posted receive that matches it, and so
 * shows the order in which they started */
static void match_one_receive(ucp_tag_t tag)
{
    op_t *op = ops;

    UCS_CHECK(test_ucp_wait(
            ucp, ucp_tag_send_nbx(ucp->ep, NULL, 0, tag, &test_ucp_no_param)));
    while (op->is_delivered ||
           (ucp_ext_request_check_status(op->request) != UCS_OK)) {
        ck_assert_msg(++op < ops + num_ops, "seed %u: no match", seed);
    }

    for (const op_t *earlier = ops; earlier < op; ++earlier) {
        if (!earlier->is_delivered && must_precede(earlier, op) &&
            (((earlier->tag ^ tag) & earlier->mask) == 0)) {
            ck_abort_msg("seed %u: receive %td overtook %td", seed, op - ops,
                         earlier - ops);
        }
    }
    op->is_delivered = true;
}

static void run_seed(bool is_receive)
{
    random_state = seed;
    num_ops      = 0;
    while (num_ops < NUM_OPS) {
        const unsigned action = test_random(&random_state, 10);

        if (action < 6) {
            post(is_receive);
        } else if (action < 7) {
            add_gate(test_random(&random_state, NUM_GATED));
        } else if (action < 8) {
            open_gate(test_random(&random_state, NUM_GATED));
        } else {
            settle();
        }
    }

    for (unsigned i = 0; i < NUM_GATED; ++i) {
        while (streams[i].opened < streams[i].parked) {
            open_gate(i);
            settle();
        }
    }
    settle();

    for (unsigned i = 0; is_receive && (i < num_ops); ++i) {
        while (!ops[i].is_delivered) {
            match_one_receive(ops[i].tag);
        }
    }
    for (unsigned i = 0; i < num_ops; ++i) {
        UCS_CHECK(ext_wait(ops[i].request));
    }
}

static void run_seeds(void)
{
    eps[0] = ucp->ep;
    eps[1] = test_ucp_connect_to_self(ucp);
    for (unsigned i = 0; i < NO_STREAM; ++i) {
        streams[i].stream = ext_stream_create();
        streams[i].parked = streams[i].opened = 0;
        test_gate_init(&streams[i].gate);
    }
    streams[NO_STREAM].stream = UCP_EXT_STREAM_NONE;
    for (unsigned id = 0; id < 2; ++id) {
        const ucp_am_handler_param_t handler = ext_am_handler(id, on_message,
                                                              NULL);

        UCS_CHECK(ucp_worker_set_am_recv_handler(ucp->worker, &handler));
    }

    num_overtakes = num_held_back = 0;
    for (seed = 0; seed < 2 * NUM_SEEDS; ++seed) {
        run_seed(seed % 2);
    }

    /* The seeds have reached the cases that tell the rules apart */
    ck_assert_uint_gt(num_overtakes, 0);
    ck_assert_int_eq(num_held_back == 0, is_unordered);

    for (unsigned i = 0; i < NO_STREAM; ++i) {
        CU_CHECK(cuStreamDestroy(streams[i].stream));
    }
    UCS_CHECK(ext_wait(ucp_ext_ep_close_nbx(ext, eps[1], NULL)));
}

static void run_seeds_unordered(void)
{
    const ucp_ext_worker_params_t params = {
            .field_mask = UCP_EXT_WORKER_PARAM_FIELD_FLAGS,
            .flags      = UCP_EXT_WORKER_FLAG_UNORDERED};

    ucp_ext_worker_destroy(ext);
    UCS_CHECK(ucp_ext_worker_create(ucp->worker, &params, &ext));
    is_unordered = true;
    run_seeds();
}

static void plain_calls_overtake(void)
{
    ext_buffer_t *late  = ext_buffer_create(EXT_MEMORY_PINNED, EXT_SMALL);
    ext_buffer_t *early = ext_buffer_create(EXT_MEMORY_PINNED, EXT_SMALL);
    ext_buffer_t *inbox = ext_buffer_create(EXT_MEMORY_PINNED, EXT_SMALL);
    ext_slow_t slow     = ext_slow_create();
    void *request;

    ext_buffer_fill(late, 1, slow.stream);
    request = ext_send(late, slow.stream, NULL);
    UCS_CHECK(test_ucp_wait(ucp, ext_plain_send(early)));
    ext_slow_finish(&slow);
    UCS_CHECK(ext_wait(request));

    for (uint32_t expected = 0; expected < 2; ++expected) {
        UCS_CHECK(test_ucp_wait(ucp, ext_plain_recv(inbox)));
        ck_assert(ext_buffer_holds(inbox, expected));
    }
}

START_TEST(operations_start_as_the_model_says)
{
    static const ext_step_t steps[] = {plain_calls_overtake, run_seeds, NULL};

    ext_run_alone(&ext_over_self, steps);
}
END_TEST

START_TEST(an_unordered_worker_keeps_only_each_streams_order)
{
    static const ext_step_t steps[] = {run_seeds_unordered, NULL};

    ext_run_alone(&ext_over_self, steps);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("order");
    TCase *tcase = test_add_case(suite, "order", NULL, NULL);

    tcase_add_test(tcase, operations_start_as_the_model_says);
    tcase_add_test(tcase, an_unordered_worker_keeps_only_each_streams_order);
    return test_run_suite(suite);
}
