/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Prints NAME=VALUE for each counter, read as the release's manual advises */

#include <cuda.h>
#include <ucp/api/ucp.h>
#include <uct/cuda_ipc_rc/cuda_ipc_rc.h>

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(_condition) require(_condition, #_condition)

static void require(int is_true, const char *text)
{
    if (!is_true) {
        fprintf(stderr, "not true: %s\n", text);
        exit(EXIT_FAILURE);
    }
}

static void print_counters(void *module)
{
    __typeof__(uct_cuda_ipc_rc_counter_name) *counter_name = dlsym(
            module, "uct_cuda_ipc_rc_counter_name");
    __typeof__(uct_cuda_ipc_rc_counter_read) *counter_read = dlsym(
            module, "uct_cuda_ipc_rc_counter_read");
    const char *name;
    uint64_t value;

    REQUIRE((counter_name != NULL) && (counter_read != NULL));
    REQUIRE(counter_read("no such counter", &value) == UCS_ERR_NO_ELEM);
    for (unsigned i = 0; (name = counter_name(i)) != NULL; ++i) {
        REQUIRE(counter_read(name, &value) == UCS_OK);
        printf("%s=%" PRIu64 "\n", name, value);
    }
}

int main(void)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = UCP_FEATURE_TAG};
    ucp_context_h context;
    void *module;

    REQUIRE(cuInit(0) == CUDA_SUCCESS);
    REQUIRE(ucp_init(&params, NULL, &context) == UCS_OK);
    module = dlopen("libuct_cudarc.so.0", RTLD_LAZY | RTLD_NOLOAD);
    REQUIRE(module != NULL);

    print_counters(module);
    dlclose(module);
    ucp_cleanup(context);
    return EXIT_SUCCESS;
}
