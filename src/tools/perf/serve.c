/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "serve.h"
#include "registry.h"

#include <tools/perf/lib/gpus.h>
#include <tools/perf/lib/util.h>
#include <tools/perf/rank/rank.h>
#include <tools/perf/rank/scope.h>
#include <ucp/api/ucp.h>

#include <sched.h>
#include <string.h>

static void perf_serve_pin(unsigned cpu)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    if (sched_setaffinity(0, sizeof(cpus), &cpus) != 0) {
        perf_fatal("-c: cannot run on CPU %u: %s", cpu, strerror(errno));
    }
}

static void perf_serve_open_gpu(int ordinal)
{
    CUcontext context;
    CUdevice device;
    int count = perf_gpus_count();

    if (ordinal >= count) {
        perf_fatal("--gpu: there is no GPU %d; CUDA sees %d", ordinal, count);
    }

    PERF_CUDA(cuDeviceGet(&device, ordinal));
    PERF_CUDA(cuDevicePrimaryCtxRetain(&context, device));
    PERF_CUDA(cuCtxSetCurrent(context));
}

static void perf_serve_describe(int ordinal, perf_record_t *record)
{
    const char *self = perf_rank_name(perf_rank_index());
    char field[PERF_NAME_MAX], gpu[PERF_TEXT_MAX];

    if (perf_rank_index() == PERF_RANK_CLIENT) {
        perf_record_add_text(record, "ucx_version", ucp_get_version_string());
    }

    snprintf(field, sizeof(field), "%s_gpu", self);
    perf_record_add_text(record, field, perf_gpus_name(ordinal, gpu));
    snprintf(field, sizeof(field), "%s_gpu_index", self);
    perf_record_add_number(record, field, ordinal);
}

/* A server's own command line outranks the client's wishes */
static uint32_t perf_serve_choose(const perf_list_t *own, uint32_t wish)
{
    return (own->count > 0) ? own->values[own->count - 1] : wish;
}

void perf_serve(int fd, const perf_options_t *options)
{
    perf_setup_t setup   = perf_rank_join(fd, options->is_server);
    uint32_t cpu         = perf_serve_choose(&options->cpus, setup.cpu);
    uint32_t gpu         = perf_serve_choose(&options->gpus, setup.gpu);
    perf_record_t record = {0};
    const char *invalid;
    perf_case_t params;

    if (cpu != PERF_NO_CPU) {
        perf_serve_pin(cpu);
    }

    /* The context stays: UCX's modules use it until they are unloaded */
    perf_serve_open_gpu(gpu);
    while (perf_rank_next_case(&params)) {
        params.test = perf_test_find(params.name);
        invalid     = perf_case_check(&params);
        if (invalid != NULL) {
            perf_fatal("the client asked for an invalid %s", invalid);
        } else if (params.test->num_ranks != perf_rank_count()) {
            perf_fatal("%s needs %u processes", params.name,
                       params.test->num_ranks);
        }

        params.test->run(&params, &record);
        perf_scope_end();
        perf_serve_describe(gpu, &record);
        perf_rank_send(PERF_MSG_RESULT, record.fields,
                       record.count * sizeof(*record.fields));
        perf_record_cleanup(&record);
    }
}
