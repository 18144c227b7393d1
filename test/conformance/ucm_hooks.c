/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* If UCM cannot patch the driver's allocation calls, UCX silently runs without
 * its caches, on a path that no user takes. */

#include "../common/test_common.h"

#include <dlfcn.h>
#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>

#define BUFFER_SIZE (4UL << 20)
#define EVENTS      (UCM_EVENT_MEM_TYPE_ALLOC | UCM_EVENT_MEM_TYPE_FREE)

typedef struct {
    CUdeviceptr allocated;
    CUdeviceptr freed;
} seen_t;

static void note_event(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    const CUdeviceptr address = (uintptr_t)event->mem_type.address;
    seen_t *seen              = arg;

    if (type == UCM_EVENT_MEM_TYPE_ALLOC) {
        seen->allocated = address;
    } else {
        seen->freed = address;
    }
}

/* Loads UCM's CUDA module, as it is loaded for any program */
static ucp_context_h start_ucp(void)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = UCP_FEATURE_TAG};
    ucp_context_h context;

    ck_assert_int_eq(ucp_init(&params, NULL, &context), UCS_OK);
    return context;
}

START_TEST(ucm_sees_allocations)
{
    /* Called past the relocation tables, only a patch in place can see them */
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    __typeof__(&cuMemAlloc) allocate = dlsym(driver, "cuMemAlloc_v2");
    __typeof__(&cuMemFree) release   = dlsym(driver, "cuMemFree_v2");
    seen_t seen                      = {0};
    ucp_context_h context;
    CUdeviceptr buffer;

    test_use_device(0);
    context = start_ucp();
    ck_assert_int_eq(ucm_set_event_handler(EVENTS, 0, note_event, &seen),
                     UCS_OK);

    CU_CHECK(allocate(&buffer, BUFFER_SIZE));
    ck_assert_uint_eq(seen.allocated, buffer);
    CU_CHECK(release(buffer));
    ck_assert_uint_eq(seen.freed, buffer);

    ucm_unset_event_handler(EVENTS, note_event, &seen);
    ucp_cleanup(context);
    dlclose(driver);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("ucm_hooks");

    tcase_add_test(test_add_case(suite, "hooks", NULL, NULL),
                   ucm_sees_allocations);
    return test_run_suite(suite);
}
