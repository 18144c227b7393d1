/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Prints what it costs to unpack a key as live buffers pile up, with and
 * without the time that the driver takes to map them.
 *
 *     bench_import [BUFFERS [CHUNKS]]
 */

#include "rc_fixture.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define NUM_STEPS 10
#define SMALL     512

static size_t num_buffers = 200000, num_chunks = 10000;
static __thread double driver_time;

/* The module's calls come here first */
#define STRING(_name) #_name
#define TIMED(_name, _parameters, _arguments) \
    CUresult CUDAAPI _name _parameters \
    { \
        static __typeof__(_name) *next; \
        const double start = test_time_seconds(); \
        CUresult result; \
\
        next   = (next != NULL) ? next : dlsym(RTLD_NEXT, STRING(_name)); \
        result = next _arguments; \
        driver_time += test_time_seconds() - start; \
        return result; \
    }

/* clang-format off */
TIMED(cuIpcOpenMemHandle, (CUdeviceptr *a, CUipcMemHandle b, unsigned c), (a, b, c))
TIMED(cuMemPoolImportPointer,
      (CUdeviceptr *a, CUmemoryPool b, CUmemPoolPtrExportData *c), (a, b, c))
TIMED(cuMemImportFromShareableHandle,
      (CUmemGenericAllocationHandle *a, void *b, CUmemAllocationHandleType c), (a, b, c))
TIMED(cuMemAddressReserve,
      (CUdeviceptr *a, size_t b, size_t c, CUdeviceptr d, unsigned long long e),
      (a, b, c, d, e))
TIMED(cuMemMap, (CUdeviceptr a, size_t b, size_t c, CUmemGenericAllocationHandle d,
                 unsigned long long e), (a, b, c, d, e))
TIMED(cuMemSetAccess, (CUdeviceptr a, size_t b, const CUmemAccessDesc *c, size_t d),
      (a, b, c, d))
TIMED(cuMemRelease, (CUmemGenericAllocationHandle a), (a))
/* clang-format on */

/* The time for a chunk includes the owner's answer */
START_TEST(import)
{
    const test_alloc_kind_t kind = rc_kinds[_i];
    const size_t count = ((kind == TEST_ALLOC_VMM) ? num_chunks : num_buffers) /
                         NUM_STEPS;
    rc_remote_t *remotes = calloc(count, sizeof(*remotes));

    for (size_t step = 1; step <= NUM_STEPS; ++step) {
        double time;

        for (size_t i = 0; i < count; ++i) {
            remotes[i] = rc_owner_alloc(&rc.owner, kind, SMALL, RC_NO_PATTERN);
        }

        driver_time = 0;
        time        = test_time_seconds();
        for (size_t i = 0; i < count; ++i) {
            uct_rkey_bundle_t rkey = rc_unpack(&remotes[i]);

            rc_release(&rkey);
        }
        time = test_time_seconds() - time;

        printf("%-6s %7zu live: %8.2f us each, %8.2f us without the driver\n",
               test_alloc_names[kind], step * count, 1e6 * time / count,
               1e6 * (time - driver_time) / count);
        fflush(stdout);
    }

    free(remotes);
    test_peer_kill(&rc.owner.process);
}
END_TEST

int main(int argc, char **argv)
{
    Suite *suite = suite_create("import");
    TCase *tcase = test_add_case(suite, "import", rc_setup, NULL);

    num_buffers = (argc > 1) ? strtoul(argv[1], NULL, 0) : num_buffers;
    num_chunks  = (argc > 2) ? strtoul(argv[2], NULL, 0) : num_chunks;
    tcase_set_timeout(tcase, 600);
    tcase_add_loop_test(tcase, import, 0, RC_NUM_KINDS);
    return test_run_suite(suite);
}
