/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "job.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define JOB_MAX_ARRAYS 16384

job_t job;

static job_options_t job_options;
static void (*job_function)(void);
static uint64_t job_next_tag, job_num_sums;
static _Thread_local bool job_is_starting;
static _Atomic(CUstream) job_stream_of_library;

/* So that LeakSanitizer finds them */
static void *volatile job_arrays[JOB_MAX_ARRAYS];
static atomic_uint job_num_arrays;

static struct {
    _Atomic uint64_t num_sums[JOB_MAX_RANKS];
    _Atomic uint64_t terms[JOB_MAX_RANKS][2];
    size_t lengths[JOB_MAX_RANKS];
    char addresses[JOB_MAX_RANKS][4096];
} * job_shared;

/* The library's calls of these two come here */
__attribute__((visibility("default"))) int memfd_create(const char *name,
                                                        unsigned flags)
{
    if (job_options.has_no_board && (strcmp(name, "ucp_ext-group") == 0)) {
        errno = ENOSYS;
        return -1;
    }
    return (int)syscall(SYS_memfd_create, name, flags);
}

__attribute__((visibility("default"))) CUresult
cuStreamCreateWithPriority(CUstream *stream_p, unsigned flags, int priority)
{
    __typeof__(cuStreamCreateWithPriority) *create = dlsym(RTLD_NEXT, __func__);
    const CUresult result = create(stream_p, flags, priority);

    if (job_is_starting && (job_stream_of_library == NULL)) {
        job_stream_of_library = *stream_p;
    }
    return result;
}

CUstream job_library_stream(void)
{
    ck_assert_ptr_nonnull(job_stream_of_library);
    return job_stream_of_library;
}

uint64_t job_sum(uint64_t value)
{
    const uint64_t number = ++job_num_sums;
    uint64_t sum          = 0;

    job_shared->terms[job.rank][number % 2] = value;
    job_shared->num_sums[job.rank]          = number;
    for (unsigned rank = 0; rank < job.size; ++rank) {
        while (job_shared->num_sums[rank] < number) {
            usleep(200);
        }
        sum += job_shared->terms[rank][number % 2];
    }
    return sum;
}

void job_barrier(void)
{
    (void)job_sum(0);
}

void job_die(void)
{
    job_shared->num_sums[job.rank] = UINT64_MAX;
    raise(SIGKILL);
    abort();
}

ucp_ext_coll_group_h job_group_create(unsigned size, const char *name)
{
    ucp_ext_coll_member_t members[JOB_MAX_RANKS];
    const ucp_ext_coll_group_params_t params = {
            .field_mask = UCP_EXT_COLL_GROUP_PARAM_FIELD_MEMBERS |
                          UCP_EXT_COLL_GROUP_PARAM_FIELD_NAME,
            .members = members,
            .size    = size,
            .rank    = job.rank,
            .name    = name};
    ucp_ext_coll_group_h group = NULL;

    /* Each rank has other tags than the rest */
    job_next_tag += UCP_EXT_COLL_NUM_TAGS;
    for (unsigned rank = 0; rank < size; ++rank) {
        members[rank] = (ucp_ext_coll_member_t){
                .peer  = job.peers[rank],
                .tag   = job_next_tag + ((uint64_t)rank << 32),
                .label = JOB_FIRST_LABEL + rank};
    }

    if (job.rank < size) {
        UCS_CHECK(ucp_ext_coll_group_create(&params, &group));
    }
    return group;
}

static void job_connect(void)
{
    ucp_ext_list_peer_params_t params = {
            .field_mask = UCP_EXT_LIST_PEER_PARAM_FIELD_ADDRESS};

    UCS_CHECK(ucp_ext_list_worker_create(NULL, &job.worker));
    UCS_CHECK(ucp_ext_list_worker_get_address(job.worker, &params.address,
                                              &params.address_length));
    ck_assert_uint_le(params.address_length, sizeof(*job_shared->addresses));
    memcpy(job_shared->addresses[job.rank], params.address,
           params.address_length);
    job_shared->lengths[job.rank] = params.address_length;
    job_barrier();

    for (unsigned rank = 0; rank < job.size; ++rank) {
        params.address        = job_shared->addresses[rank];
        params.address_length = job_shared->lengths[rank];
        if (rank != job.rank) {
            UCS_CHECK(ucp_ext_list_peer_connect(job.worker, &params,
                                                &job.peers[rank]));
        }
    }
}

static void job_rank_main(test_peer_t *parent, void *unused)
{
    if (!job_options.has_no_cuda) {
        if (job_options.has_own_gpus) {
            test_require_devices((int)job.size);
        }
        test_use_device(job_options.has_own_gpus ? (int)job.rank : 0);
        job.stream = ext_stream_create();
    }

    job_connect();
    job.group = job_group_create(job.size, "all");
    job_function();

    job_barrier();
    ucp_ext_coll_group_destroy(job.group);
    ucp_ext_list_worker_destroy(job.worker);
    for (unsigned rank = 0; rank < job.size; ++rank) {
        ucp_ext_list_peer_free(job.peers[rank]);
    }
}

void job_run(job_options_t options, int variant, void (*function)(void))
{
    test_peer_t processes[JOB_MAX_RANKS];
    int status;

    if (options.has_own_gpus) {
        test_require_emulator();
    }

    job_options  = options;
    job_function = function;
    job          = (job_t){.size = options.size, .variant = variant};
    job_shared   = mmap(NULL, sizeof(*job_shared), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(job_shared, MAP_FAILED);
    for (job.rank = options.size - 1; job.rank > 0; --job.rank) {
        test_peer_start(&processes[job.rank], job_rank_main, NULL);
    }

    job_rank_main(NULL, NULL);
    for (unsigned rank = 1; rank < options.size; ++rank) {
        if (rank == options.doomed) {
            ck_assert_int_gt(waitpid(processes[rank].pid, &status, 0), 0);
            ck_assert(WIFSIGNALED(status) && (WTERMSIG(status) == SIGKILL));
        } else {
            test_peer_join(&processes[rank]);
        }
    }
}

void job_array_write(const ucp_ext_coll_array_t *array, const void *data)
{
    if (array->length == 0) {
        return;
    }

    if (array->is_on_gpu) {
        CU_CHECK(cuMemcpyHtoD((CUdeviceptr)array->buffer, data, array->length));
        CU_CHECK(cuStreamSynchronize(NULL));
    } else {
        memcpy(array->buffer, data, array->length);
    }
}

void job_array_read(const ucp_ext_coll_array_t *array, void *data)
{
    if (array->length == 0) {
        return;
    }

    if (array->is_on_gpu) {
        CU_CHECK(cuMemcpyDtoH(data, (CUdeviceptr)array->buffer, array->length));
    } else {
        memcpy(data, array->buffer, array->length);
    }
}

void job_array_fill(const ucp_ext_coll_array_t *array, int32_t seed)
{
    int32_t *values = calloc(1, array->length + 1);

    for (size_t i = 0; i < array->length / sizeof(*values); ++i) {
        values[i] = seed + (int32_t)i;
    }
    job_array_write(array, values);
    free(values);
}

void job_array_expect(const ucp_ext_coll_array_t *array, int32_t seed,
                      int32_t step)
{
    int32_t *values = calloc(1, array->length + 1);

    job_array_read(array, values);
    for (size_t i = 0; i < array->length / sizeof(*values); ++i) {
        if (values[i] != seed + (step * (int32_t)i)) {
            ck_abort_msg("rank %u has %d at %zu, not %d", job.rank, values[i],
                         i, seed + (step * (int32_t)i));
        }
    }
    free(values);
}

ucp_ext_coll_array_t job_array(bool is_on_gpu, size_t count, int32_t seed)
{
    ucp_ext_coll_array_t array = {.length    = count * sizeof(int32_t),
                                  .is_on_gpu = is_on_gpu,
                                  .dtype     = "int32"};

    if (count == 0) {
        return array;
    }

    if (is_on_gpu) {
        CU_CHECK(cuMemAlloc((CUdeviceptr *)&array.buffer, array.length));
    } else {
        array.buffer                                  = malloc(array.length);
        job_arrays[job_num_arrays++ % JOB_MAX_ARRAYS] = array.buffer;
    }
    job_array_fill(&array, seed);
    return array;
}

ucp_ext_coll_params_t job_all_reduce(const ucp_ext_coll_array_t *arrays,
                                     size_t count)
{
    return (ucp_ext_coll_params_t){
            .field_mask  = (job.stream != NULL) ?
                                   UCP_EXT_COLL_PARAM_FIELD_STREAM :
                                   0,
            .kind        = UCP_EXT_COLL_ALL_REDUCE,
            .op          = UCP_EXT_COLL_SUM,
            .inputs      = arrays,
            .num_inputs  = count,
            .outputs     = arrays,
            .num_outputs = count,
            .stream      = job.stream};
}

ucp_ext_coll_request_h job_start(ucp_ext_coll_group_h group,
                                 ucp_ext_coll_params_t params)
{
    ucp_ext_coll_request_h request;
    ucs_status_t status;

    job_is_starting = true;
    status          = ucp_ext_coll_start(group, &params, &request);
    job_is_starting = false;
    ck_assert_msg(status == UCS_OK, "%s", ucp_ext_last_error());
    return request;
}

bool job_is_released(ucp_ext_coll_request_h request)
{
    ucp_ext_coll_request_attr_t attr = {
            .field_mask = UCP_EXT_COLL_REQUEST_ATTR_FIELD_RELEASED};

    (void)ucp_ext_coll_request_query(request, &attr);
    return attr.is_released;
}

void job_expect(ucp_ext_coll_request_h request, ucs_status_t status,
                const char *text)
{
    ucp_ext_coll_request_attr_t attr = {
            .field_mask = UCP_EXT_COLL_REQUEST_ATTR_FIELD_REASON};
    const ucs_status_t actual = ucp_ext_coll_request_wait(
            request, EXT_PATIENCE_MS / 500.);

    UCS_EXPECT(ucp_ext_coll_request_query(request, &attr), actual);
    ck_assert_msg((actual == status) && (strstr(attr.reason, text) != NULL),
                  "rank %u got %d, \"%s\", for %d, \"%s\"", job.rank, actual,
                  attr.reason, status, text);
}

void job_finish(ucp_ext_coll_request_h request, ucs_status_t status,
                const char *text)
{
    double deadline;

    job_expect(request, status, text);
    deadline = ext_deadline(EXT_PATIENCE_MS);
    while (!job_is_released(request)) {
        ck_assert((status != UCS_OK) && (test_time_seconds() < deadline));
        test_sleep_ms(1);
    }
    ucp_ext_coll_request_free(request);
}

void job_check_group(ucp_ext_coll_group_h group, unsigned size, bool is_on_gpu)
{
    const ucp_ext_coll_array_t array = job_array(is_on_gpu, 100, 7);

    job_finish(job_start(group, job_all_reduce(&array, 1)), UCS_OK, "");
    job_array_expect(&array, 7 * (int32_t)size, (int32_t)size);
}

void job_expect_error(const char *text)
{
    ck_assert_msg(strstr(ucp_ext_last_error(), text) != NULL,
                  "\"%s\" lacks \"%s\"", ucp_ext_last_error(), text);
}
