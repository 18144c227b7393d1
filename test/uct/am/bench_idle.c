/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Times a progress call of the interface for active messages, as its idle
 * peers multiply */

#include <rc_node.h>

#include <stdio.h>

#define MAX_PEERS 256
#define NUM_CALLS 1000000

static ucs_status_t ignore(void *arg, void *data, size_t length, unsigned flags)
{
    return UCS_OK;
}

/* The best of several runs, as other programs can only add to it */
static double time_progress(rc_node_t *node)
{
    double best = 1;

    for (int run = 0; run < 10; ++run) {
        double time = test_time_seconds();

        for (int i = 0; i < NUM_CALLS; ++i) {
            uct_worker_progress(node->worker);
        }
        time = (test_time_seconds() - time) / NUM_CALLS;
        best = (time < best) ? time : best;
    }

    return best;
}

START_TEST(idle_peers)
{
    uct_ep_h eps[MAX_PEERS];
    rc_node_t node;
    int count = 0;

    rc_node_open_am(&node);
    UCS_CHECK(uct_iface_set_am_handler(node.iface, 0, ignore, NULL, 0));
    for (int wanted = 1; wanted <= MAX_PEERS; wanted *= 4) {
        /* Each has both ends here, as a peer that we also send to does */
        for (; count < wanted; ++count) {
            eps[count] = rc_node_connect(&node, &node.address);
            UCS_CHECK(uct_ep_am_short(eps[count], 0, 0, NULL, 0));
        }
        printf("%3d idle peers: %.1f ns\n", count, 1e9 * time_progress(&node));
    }

    while (count > 0) {
        uct_ep_destroy(eps[--count]);
    }
    rc_node_close(&node);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("idle");

    tcase_add_test(test_add_case(suite, "idle", NULL, NULL), idle_peers);
    return test_run_suite(suite);
}
