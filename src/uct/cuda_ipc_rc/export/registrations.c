/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "registrations.h"

#include <common/locks.h>
#include <uct/cuda_ipc_rc/base/identity.h>

#include <stdatomic.h>

static struct {
    pthread_mutex_t lock; /* Also guards changes of the number */
    void *tree UCX_CUDA_GUARDED_BY(lock); /* By range, and then by number */
    atomic_uint_fast64_t last_number;
} uct_cuda_rc_registrations = {.lock        = PTHREAD_MUTEX_INITIALIZER,
                               .last_number = UCT_CUDA_RC_FIRST_REGISTRATION};

/* For lack of memory, its keys just follow no remap */
void uct_cuda_rc_registration_add(uct_cuda_rc_node_t *node, uint64_t address,
                                  uint64_t length)
{
    pthread_mutex_lock(&uct_cuda_rc_registrations.lock);
    *node = (uct_cuda_rc_node_t){
            .group = {address, length},
            .base  = ++uct_cuda_rc_registrations.last_number,
            .size  = 1};
    (void)uct_cuda_rc_tree_add(&uct_cuda_rc_registrations.tree, node);
    pthread_mutex_unlock(&uct_cuda_rc_registrations.lock);
}

void uct_cuda_rc_registration_remove(const uct_cuda_rc_node_t *node)
{
    pthread_mutex_lock(&uct_cuda_rc_registrations.lock);
    uct_cuda_rc_tree_remove(&uct_cuda_rc_registrations.tree, node);
    pthread_mutex_unlock(&uct_cuda_rc_registrations.lock);
}

uct_cuda_rc_registration_t uct_cuda_rc_registration_get(uint64_t address,
                                                        uint64_t length)
{
    const uint64_t number = uct_cuda_rc_registrations.last_number;

    return (uct_cuda_rc_registration_t){
            number, uct_cuda_rc_process_secret(address, length, number)};
}

int uct_cuda_rc_registration_stands(uint64_t address, uint64_t length,
                                    uct_cuda_rc_registration_t registration)
{
    const uct_cuda_rc_node_t earlier = {.group = {address, length},
                                        .size  = registration.number + 1};
    int stands;

    if (registration.secret !=
        uct_cuda_rc_process_secret(address, length, registration.number)) {
        return 0;
    }

    pthread_mutex_lock(&uct_cuda_rc_registrations.lock);
    stands = uct_cuda_rc_tree_find(&uct_cuda_rc_registrations.tree, &earlier,
                                   0) != NULL;
    pthread_mutex_unlock(&uct_cuda_rc_registrations.lock);
    return stands;
}
