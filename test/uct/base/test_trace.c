/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* UCX's log levels show the life of a copy and of its mapping */

#include "rc_fixture.h"

#include <ucs/debug/log_def.h>

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *text;
    ucs_log_level_t level;
} events[] = {
        {": mapped 0x", UCS_LOG_LEVEL_DEBUG},
        {": revoked 0x", UCS_LOG_LEVEL_DEBUG},
        {": launched operations 0 to 0, 100 bytes", UCS_LOG_LEVEL_TRACE_REQ},
        {": completed operation 0: Success", UCS_LOG_LEVEL_TRACE_REQ},
        {": posted operation 0: 100 bytes", UCS_LOG_LEVEL_TRACE_DATA}};

static const ucs_log_level_t levels[] = {
        UCS_LOG_LEVEL_WARN, UCS_LOG_LEVEL_DEBUG, UCS_LOG_LEVEL_TRACE_DATA};

static atomic_bool is_seen[TEST_ARRAY_SIZE(events)];

static ucs_log_func_rc_t note(const char *file, unsigned line,
                              const char *function, ucs_log_level_t level,
                              const ucs_log_component_config_t *component,
                              const char *format, va_list args)
{
    char message[256];

    /* As the handler of a release build of UCX does */
    if (level > UCS_LOG_LEVEL_DEBUG) {
        return UCS_LOG_FUNC_RC_STOP;
    }

    vsnprintf(message, sizeof(message), format, args);
    for (size_t i = 0; i < TEST_ARRAY_SIZE(events); ++i) {
        is_seen[i] |= (strstr(message, events[i].text) != NULL);
    }
    return UCS_LOG_FUNC_RC_STOP;
}

START_TEST(each_event_is_logged_from_its_level_on)
{
    rc_remote_t remote;

    rc_owner_start(&rc.owner, NULL);
    ucs_log_push_handler(note);
    ucs_global_opts.log_component.log_level = levels[_i];
    test_use_device(0);
    rc_node_open(&rc.node);
    rc.ep    = rc_node_connect(&rc.node, &rc.owner.address);
    rc.local = test_alloc_pattern(100, 1);

    remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN, 100, 2);
    rc_expect_remote(&remote, 2);
    rc_owner_free(&rc.owner, &remote);
    rc_await_open_mappings(0);
    uct_ep_destroy(rc.ep);
    rc_node_close(&rc.node);
    rc_owner_stop(&rc.owner);

    for (size_t i = 0; i < TEST_ARRAY_SIZE(events); ++i) {
        ck_assert_msg(is_seen[i] == (events[i].level <= levels[_i]), "%s",
                      events[i].text);
    }
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("trace");

    tcase_add_loop_test(test_add_case(suite, "trace", NULL, NULL),
                        each_event_is_logged_from_its_level_on, 0,
                        TEST_ARRAY_SIZE(levels));
    return test_run_suite(suite);
}
