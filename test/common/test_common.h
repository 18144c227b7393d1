/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Helpers for the Check suites. Each test runs in a process of its own, and
 * CUDA does not survive a fork: make no CUDA call in main(), in an unchecked
 * fixture, or before test_peer_start(). */

#ifndef TEST_COMMON_H_
#define TEST_COMMON_H_

#include "../emulator/emulator.h"

#include <check.h>
#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define TEST_ARRAY_SIZE(_array) (sizeof(_array) / sizeof((_array)[0]))

/* Unlike ck_assert, these write nothing on success, so they suit hot loops */
#define CU_EXPECT(_call, _expected) \
    test_cuda_expect(_call, _expected, #_call, __FILE__, __LINE__)
#define CU_CHECK(_call) \
    test_cuda_expect(_call, CUDA_SUCCESS, #_call, __FILE__, __LINE__)

void test_cuda_expect(CUresult result, CUresult expected, const char *call,
                      const char *file, int line);


/* Running */

/* Adds a case to the suite. Each of its tests may take 30 s, times
 * CK_TIMEOUT_MULTIPLIER. The fixtures run in the test's process, and may be
 * NULL. */
TCase *test_add_case(Suite *suite, const char *name, SFun setup, SFun teardown);

/* Runs and frees the suite, and returns main's exit status: 77 if every test
 * was skipped */
int test_run_suite(Suite *suite);

/* Ends this test or fixture, and prints a SKIP line with the reason */
void test_skip(const char *reason) __attribute__((noreturn));

double test_time_seconds(void);

/* How long a soak test runs: CUDA_RC_TEST_SOAK_SECONDS */
int test_soak_seconds(void);

void test_sleep_ms(unsigned milliseconds);

size_t test_count_descriptors(void);

/* The lines of /proc/self/maps that match this fnmatch() pattern */
size_t test_count_memory_maps(const char *pattern);


/* CUDA */

/* NULL on a real driver. Makes no CUDA call. */
const emu_control_t *test_emulator(void);

bool test_is_emulator(void);

/* Skips the test on a real driver */
const emu_control_t *test_require_emulator(void);

/* Skips the test if there are fewer devices. The emulator is asked for that
 * many, so call it before any CUDA call. It calls cuInit on a real driver. */
void test_require_devices(int count);

/* Initializes CUDA, retains the primary context and makes it current */
CUcontext test_use_device(int ordinal);

/* From another thread, so that it stays current on this one */
void test_destroy_context_elsewhere(CUcontext context);

/* CUDA 13 added an argument */
#if CUDA_VERSION >= 13000
#define TEST_CTX_CREATE(_context_p, _device) \
    cuCtxCreate(_context_p, NULL, 0, _device)
#else
#define TEST_CTX_CREATE(_context_p, _device) cuCtxCreate(_context_p, 0, _device)
#endif

/* Write and check test_pattern_byte(seed, i) by the driver's synchronous
 * copies, on the legacy stream */
void test_write_pattern(CUdeviceptr buffer, size_t length, uint32_t seed);
void test_expect_pattern(CUdeviceptr buffer, size_t length, uint32_t seed);


/* A gate holds streams back until the host opens it. Meanwhile a free or a
 * kernel's first launch stalls, and so does everything with 8 streams parked.
 */
typedef struct {
    uint32_t *word;
    CUdeviceptr device_word;
} test_gate_t;

void test_gate_init(test_gate_t *gate);
void test_gate_park(test_gate_t *gate, CUstream stream);

/* A plain store, so any thread may call it, even while CUDA calls stall */
void test_gate_open(test_gate_t *gate);

/* Opens the gate, and waits for the context's work */
void test_gate_cleanup(test_gate_t *gate);

/* Callbacks share one thread. This occupies it for so long, or until released.
 */
void test_hold_callbacks(unsigned milliseconds);
void test_release_callbacks(void);
bool test_callbacks_are_held(void);


/* A second process, which may use Check's assertions */
typedef struct {
    pid_t pid;  /* Of the other process */
    int socket; /* To the other process */
} test_peer_t;

typedef void (*test_peer_func_t)(test_peer_t *parent, void *arg);

void test_peer_start(test_peer_t *peer, test_peer_func_t func, void *arg);

/* Starts a peer whose function runs with pid 1, and returns whether that is
 * allowed here. `namespaces` holds more flags for unshare(); with CLONE_NEWNS
 * the peer gets a /proc of its own. */
bool test_container_start(test_peer_t *peer, int namespaces,
                          test_peer_func_t func);

/* These move exactly `length` bytes, or fail the test */
void test_peer_send(test_peer_t *peer, const void *data, size_t length);
void test_peer_recv(test_peer_t *peer, void *data, size_t length);

/* Returns once both processes have called it */
void test_peer_barrier(test_peer_t *peer);

/* Waits for the peer's end, and fails the test if the peer failed */
void test_peer_join(test_peer_t *peer);

/* Sends SIGKILL and waits for the peer's end */
void test_peer_kill(test_peer_t *peer);

#endif
