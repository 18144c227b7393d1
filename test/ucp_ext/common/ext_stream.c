/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "ext_stream.h"

#include <errno.h>
#include <poll.h>

test_kernels_t ext_kernels;

CUstream ext_stream_create(void)
{
    CUstream stream;

    CU_CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

ext_slow_t ext_slow_create(void)
{
    ext_slow_t slow = {.stream = ext_stream_create()};

    test_gate_init(&slow.gate);
    test_gate_park(&slow.gate, slow.stream);
    return slow;
}

/* The gate's word stays, as freeing it would wait for every other gate */
void ext_slow_finish(ext_slow_t *slow)
{
    test_gate_open(&slow->gate);
    CU_CHECK(cuStreamSynchronize(slow->stream));
    CU_CHECK(cuStreamDestroy(slow->stream));
}

void ext_stream_fault(CUstream stream)
{
    const CUdeviceptr unmapped = 4096;

    CU_CHECK(test_kernels_fill(&ext_kernels, unmapped, 1, 0, stream));
}

bool ext_is_readable(int fd, int timeout_ms)
{
    struct pollfd event = {.fd = fd, .events = POLLIN};
    int count;

    do {
        count = poll(&event, 1, timeout_ms);
    } while ((count < 0) && (errno == EINTR));
    return count == 1;
}

double ext_deadline(unsigned milliseconds)
{
    return test_time_seconds() + (milliseconds * 1e-3);
}

void ext_expect_no_cuda_objects(void)
{
    const emu_control_t *emulator = test_emulator();
    const double deadline         = ext_deadline(EXT_PATIENCE_MS);

    if (emulator == NULL) {
        return;
    }

    while ((emulator->num_objects(EMU_OBJECT_CALLBACK) > 0) &&
           (test_time_seconds() < deadline)) {
        test_sleep_ms(1);
    }
    ck_assert_uint_eq(emulator->num_objects(EMU_OBJECT_CALLBACK), 0);
    ck_assert_uint_eq(emulator->num_objects(EMU_OBJECT_STREAM), 0);
    ck_assert_uint_eq(emulator->num_objects(EMU_OBJECT_EVENT), 0);
}
