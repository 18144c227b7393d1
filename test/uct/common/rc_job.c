/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rc_job.h"

#include <stdlib.h>
#include <sys/mman.h>

void *rc_job_share(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    ck_assert_ptr_ne(memory, MAP_FAILED);
    return memory;
}

static void run_pair(test_peer_t *test, void *job)
{
    test_ucp_run_pair(&((rc_job_t *)job)->options, ((rc_job_t *)job)->func);
}

void rc_job_run(rc_job_t job)
{
    test_peer_t process;

    test_peer_start(&process, run_pair, &job);
    test_peer_join(&process);
}

void rc_job_take_a_gpu_each(bool is_first)
{
    setenv("CUDA_VISIBLE_DEVICES", is_first ? "0" : "1", 1);
}

void rc_job_transfer(test_ucp_t *ucp, rc_verb_t verb, CUdeviceptr buffer,
                     size_t length, const test_ucp_window_t *window,
                     const ucp_request_param_t *param)
{
    void *local   = (void *)buffer;
    void *request = NULL;

    if (verb == RC_SEND) {
        request = ucp->is_first ?
                          ucp_tag_recv_nbx(ucp->worker, local, length, 0, 0,
                                           param) :
                          ucp_tag_send_nbx(ucp->ep, local, length, 0, param);
    } else if (ucp->is_first) {
        request = (verb == RC_GET) ?
                          ucp_get_nbx(ucp->ep, local, length, window->address,
                                      window->rkey, param) :
                          ucp_put_nbx(ucp->ep, local, length, window->address,
                                      window->rkey, param);
    }

    UCS_CHECK(test_ucp_wait(ucp, request));
    UCS_CHECK(
            test_ucp_wait(ucp, ucp_ep_flush_nbx(ucp->ep, &test_ucp_no_param)));
    test_ucp_barrier(ucp);
}
