/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_LOCKS_H_
#define UCX_CUDA_LOCKS_H_

/* Contracts for Clang's -Wthread-safety. Only CI's check turns them on. */

#include <pthread.h>

#ifdef UCX_CUDA_CHECK_LOCKS
#define UCX_CUDA_CONTRACT(_attribute) __attribute__((_attribute))
#else
#define UCX_CUDA_CONTRACT(_attribute)
#endif

/* In C, Clang finds a lock in the same struct only by this form, without
 * parentheses. It cannot find one in a nested struct. */
#define UCX_CUDA_GUARDED_BY(_lock) UCX_CUDA_CONTRACT(guarded_by(&_lock))
#define UCX_CUDA_REQUIRES(_lock)   UCX_CUDA_CONTRACT(requires_capability(_lock))
#define UCX_CUDA_EXCLUDES(_lock)   UCX_CUDA_CONTRACT(locks_excluded(_lock))
#define UCX_CUDA_ACQUIRES(_lock)   UCX_CUDA_CONTRACT(acquire_capability(_lock))
#define UCX_CUDA_RELEASES(_lock)   UCX_CUDA_CONTRACT(release_capability(_lock))
#define UCX_CUDA_ACQUIRES_IF(_result, _lock) \
    UCX_CUDA_CONTRACT(try_acquire_capability(_result, _lock))

/* For set-up and clean-up, while no other thread can reach the object */
#define UCX_CUDA_UNSHARED UCX_CUDA_CONTRACT(no_thread_safety_analysis)

#ifdef UCX_CUDA_CHECK_LOCKS
#include <ucs/type/status.h>

/* Clang follows a result only through a comparison with a literal */
#define UCS_OK 0

int pthread_mutex_lock(pthread_mutex_t *lock) UCX_CUDA_ACQUIRES(lock);
int pthread_mutex_trylock(pthread_mutex_t *lock) UCX_CUDA_ACQUIRES_IF(0, lock);
int pthread_mutex_unlock(pthread_mutex_t *lock) UCX_CUDA_RELEASES(lock);
int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *lock)
        UCX_CUDA_REQUIRES(lock);
int pthread_rwlock_rdlock(pthread_rwlock_t *lock)
        UCX_CUDA_CONTRACT(acquire_shared_capability(lock));
int pthread_rwlock_trywrlock(pthread_rwlock_t *lock)
        UCX_CUDA_ACQUIRES_IF(0, lock);
int pthread_rwlock_unlock(pthread_rwlock_t *lock)
        UCX_CUDA_CONTRACT(release_generic_capability(lock));
void ucx_cuda_assume_locked(pthread_mutex_t *lock)
        UCX_CUDA_CONTRACT(assert_capability(lock));
#endif

#endif
