/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Active messages, and the life of their descriptors */

#include "cases.h"
#include "ext_fixture.h"

#include <string.h>

#define NUM_MESSAGES 3

/* One eager fragment, several, and rendezvous */
static const size_t lengths[] = {EXT_SMALL, 100000, EXT_LARGE};

typedef struct {
    ext_buffer_t *out, *in;
    void *send, *recv, *descriptor;
    ext_outcome_t outcome;
} message_t;

typedef struct {
    ext_slow_t slow;
    ucs_status_t verdict; /* What the handler returns */
    bool is_deferred;     /* It only keeps the descriptor */
    unsigned count;
    message_t messages[NUM_MESSAGES];
} inbox_t;

static void receive(message_t *message, CUstream stream)
{
    message->recv = ucp_ext_am_recv_data_nbx(
            ext, message->descriptor, message->in->data, message->in->length,
            stream, ext_on_am_recv(&message->outcome));
}

static ucs_status_t on_message(void *arg, const void *header,
                               size_t header_length, void *data, size_t length,
                               const ucp_am_recv_param_t *param)
{
    inbox_t *inbox     = arg;
    message_t *message = &inbox->messages[inbox->count++];

    ck_assert_int_eq((param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0,
                     length == EXT_LARGE);
    message->descriptor = data;
    if (!inbox->is_deferred) {
        receive(message, inbox->slow.stream);
    }
    return inbox->verdict;
}

/* Later messages reuse the transport's buffer of an earlier one */
static void hold_messages(inbox_t *inbox, size_t length)
{
    const ucp_am_handler_param_t handler = ext_am_handler(EXT_AM_ID, on_message,
                                                          inbox);

    inbox->slow = ext_slow_create();
    UCS_CHECK(ucp_ext_worker_set_am_recv_handler(ext, &handler));
    for (unsigned i = 0; i < NUM_MESSAGES; ++i) {
        message_t *message = &inbox->messages[i];

        message->in  = ext_buffer_create(EXT_MEMORY_DEVICE, length);
        message->out = ext_buffer_create(EXT_MEMORY_PINNED, length);
        ext_buffer_fill(message->out, i + 1, NULL);
        CU_CHECK(cuStreamSynchronize(NULL));
        message->send = ucp_am_send_nbx(ucp->ep, EXT_AM_ID, NULL, 0,
                                        message->out->data, length,
                                        &test_ucp_no_param);
        EXT_PROGRESS_UNTIL(inbox->count > i);
        if (inbox->is_deferred) {
            receive(message, inbox->slow.stream);
        }
    }

    ck_assert(ext_is_held(inbox->messages[0].recv));
    if (length == EXT_LARGE) {
        UCS_EXPECT(ucp_request_check_status(inbox->messages[0].send),
                   UCS_INPROGRESS);
    }
}

/* The sender completes either way */
static void expect_message(inbox_t *inbox, unsigned index, ucs_status_t status)
{
    message_t *message = &inbox->messages[index];

    UCS_EXPECT(ext_wait_once(message->recv, &message->outcome), status);
    ck_assert(
            ext_buffer_holds(message->in, (status == UCS_OK) ? index + 1 : 0));
    UCS_CHECK(test_ucp_wait(ucp, message->send));
}

static void a_waiting_receive_keeps_its_data_until_cancelled(void)
{
    static const inbox_t styles[] = {
            {.verdict = UCS_OK},
            {.verdict = UCS_INPROGRESS},
            {.verdict = UCS_INPROGRESS, .is_deferred = true}};

    for (size_t i = 0; i < TEST_ARRAY_SIZE(styles); ++i) {
        for (size_t j = 0; j < TEST_ARRAY_SIZE(lengths); ++j) {
            inbox_t inbox = styles[i];

            hold_messages(&inbox, lengths[j]);
            ucp_ext_request_cancel(ext, inbox.messages[1].recv);
            expect_message(&inbox, 1, UCS_ERR_CANCELED);
            ext_slow_finish(&inbox.slow);
            expect_message(&inbox, 0, UCS_OK);
            expect_message(&inbox, 2, UCS_OK);
            ck_assert_uint_eq(inbox.messages[0].outcome.length, lengths[j]);
        }
    }
}

static ucs_status_t receive_at_once(void *arg, const void *header,
                                    size_t header_length, void *data,
                                    size_t length,
                                    const ucp_am_recv_param_t *param)
{
    inbox_t *inbox = arg;

    ++inbox->count;
    inbox->messages[0].recv = ucp_ext_am_recv_data_nbx(
            ext, data, inbox->messages[0].in->data, length, UCP_EXT_STREAM_NONE,
            NULL);
    return inbox->verdict;
}

static void a_receive_may_start_within_the_handler(void)
{
    for (size_t i = 0; i < 2 * TEST_ARRAY_SIZE(lengths); ++i) {
        const size_t length = lengths[i / 2];
        ext_buffer_t *out   = ext_buffer_create(EXT_MEMORY_PINNED, length);
        inbox_t inbox       = {.verdict = (i % 2) ? UCS_INPROGRESS : UCS_OK};
        const ucp_am_handler_param_t handler = ext_am_handler(
                EXT_AM_ID, receive_at_once, &inbox);

        inbox.messages[0].in = ext_buffer_create(EXT_MEMORY_DEVICE, length);
        UCS_CHECK(ucp_ext_worker_set_am_recv_handler(ext, &handler));
        ext_buffer_fill(out, 1, NULL);
        UCS_CHECK(ext_wait(ucp_ext_am_send_nbx(ext, ucp->ep, EXT_AM_ID, NULL, 0,
                                               out->data, length, NULL, NULL)));
        EXT_PROGRESS_UNTIL(inbox.count == 1);
        UCS_CHECK(ext_wait(inbox.messages[0].recv));
        ck_assert(ext_buffer_holds(inbox.messages[0].in, 1));
    }
}

static ucs_status_t keep_header(void *arg, const void *header,
                                size_t header_length, void *data, size_t length,
                                const ucp_am_recv_param_t *param)
{
    ck_assert(param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP);
    memcpy(arg, header, header_length);
    return UCS_OK;
}

static void a_header_is_copied_at_the_call(void)
{
    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_AM_SEND_FLAG_COPY_HEADER |
                                                UCP_AM_SEND_FLAG_REPLY};
    char header[] = "original", seen[sizeof(header)] = "";
    const ucp_am_handler_param_t handler = ext_am_handler(EXT_AM_ID,
                                                          keep_header, seen);
    ext_slow_t slow                      = ext_slow_create();
    void *send;

    UCS_CHECK(ucp_ext_worker_set_am_recv_handler(ext, &handler));
    send = ucp_ext_am_send_nbx(ext, ucp->ep, EXT_AM_ID, header, sizeof(header),
                               NULL, 0, slow.stream, &param);
    header[0] = 'X';
    ck_assert(ext_is_held(send));
    ext_slow_finish(&slow);
    UCS_CHECK(ext_wait(send));
    EXT_PROGRESS_UNTIL(seen[0] != '\0');
    ck_assert_str_eq(seen, "original");
}

static void destroying_releases_descriptors_and_handlers(void)
{
    inbox_t inbox = {.verdict = UCS_OK};

    hold_messages(&inbox, EXT_LARGE);
    ucp_ext_worker_destroy(ext);
    ext = NULL;
    for (unsigned i = 0; i < NUM_MESSAGES; ++i) {
        expect_message(&inbox, i, UCS_ERR_CANCELED);
    }
    ext_slow_finish(&inbox.slow);

    UCS_CHECK(test_ucp_wait(ucp, ucp_am_send_nbx(ucp->ep, EXT_AM_ID, NULL, 0,
                                                 NULL, 0, &test_ucp_no_param)));
    UCS_CHECK(
            test_ucp_wait(ucp, ucp_ep_flush_nbx(ucp->ep, &test_ucp_no_param)));
    ext_linger();
    ck_assert_uint_eq(inbox.count, NUM_MESSAGES);
    test_log_expect("Active Message");
}

START_TEST(active_messages_wait_for_their_stream)
{
    static const ext_step_t steps[] = {
            a_waiting_receive_keeps_its_data_until_cancelled,
            a_receive_may_start_within_the_handler,
            a_header_is_copied_at_the_call,
            destroying_releases_descriptors_and_handlers, NULL};

    ext_run_alone(_i ? &ext_over_tcp : &ext_over_self, steps);
}
END_TEST

void add_am_case(Suite *suite)
{
    tcase_add_loop_test(test_add_case(suite, "am", NULL, NULL),
                        active_messages_wait_for_their_stream, 0, 2);
}
