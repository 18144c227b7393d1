/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Each driver call fails once, in turn. A first run of the scenario counts the
 * calls of each step. Then each trial runs it in new processes, with one of
 * those calls failing. */

#include "rc_fixture.h"

#include <tools/perf/gpu/test_kernels.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_STEPS       24
#define MAX_CALLS       256
#define OCCURRENCES     3 /* Of each call in each step */
#define PARALLEL_TRIALS 4 /* They sleep much of the time */
#define TRIAL_SECONDS   60

#define SMALL   4097
#define LARGE   70000 /* For memcpy */
#define SPIN_NS 30000000

typedef struct {
    const char *name;
    uint64_t calls[MAX_CALLS];
} step_t;

typedef struct {
    const char *call; /* NULL for the run that counts */
    unsigned step;
    unsigned skip;
} trial_t;

static const struct {
    const char *call;
    emu_object_t object;
} releases[] = {{"cuDevicePrimaryCtxRelease", EMU_OBJECT_PRIMARY_RETAIN},
                {"cuStreamDestroy", EMU_OBJECT_STREAM},
                {"cuEventDestroy", EMU_OBJECT_EVENT},
                {"cuMemFree", EMU_OBJECT_DEVICE_MEMORY},
                {"cuMemFree", EMU_OBJECT_POOL_IMPORT},
                {"cuMemFreeHost", EMU_OBJECT_HOST_MEMORY},
                {"cuMemHostUnregister", EMU_OBJECT_HOST_MEMORY},
                {"cuIpcCloseMemHandle", EMU_OBJECT_IPC_MAPPING},
                {"cuGraphDestroy", EMU_OBJECT_GRAPH},
                {"cuGraphExecDestroy", EMU_OBJECT_GRAPH_EXEC},
                {"cuMemRelease", EMU_OBJECT_VMM_HANDLE},
                {"cuMemUnmap", EMU_OBJECT_VMM_MAPPING},
                /* A reservation cannot be freed around a mapping */
                {"cuMemUnmap", EMU_OBJECT_RESERVATION},
                {"cuMemAddressFree", EMU_OBJECT_RESERVATION},
                {"cuMemFree", EMU_OBJECT_POOL}, /* Its pointer holds a pool */
                {"cuMemPoolDestroy", EMU_OBJECT_POOL}};

static const emu_control_t *emulator;
static step_t *steps; /* Shared by all processes */
static trial_t trial;
static char trial_name[128] = "no call fails";
static unsigned num_steps, first_releasing_step;
static bool has_failed; /* Whether the trial's step has begun */
static rc_remote_t remotes[RC_NUM_KINDS];
static uct_rkey_bundle_t rkeys[RC_NUM_KINDS];

/* Check keeps only the last message of all processes */
#define REQUIRE(_condition) \
    do { \
        if (!(_condition)) { \
            fprintf(stderr, "%s: not %s\n", trial_name, #_condition); \
            _exit(EXIT_FAILURE); \
        } \
    } while (0)

static bool is_trial_step(void)
{
    return (trial.call != NULL) && (trial.step == num_steps - 1);
}

/* The test makes its own driver calls between the steps */
static void begin_step(const char *name)
{
    step_t *step = &steps[num_steps++];

    if (trial.call == NULL) {
        step->name = name;
        for (unsigned i = 0; emulator->call_name(i) != NULL; ++i) {
            step->calls[i] -= emulator->num_calls(emulator->call_name(i));
        }
    } else if (is_trial_step()) {
        has_failed = true;
        emulator->fail_call(trial.call,
                            (trial.skip % 2) ? CUDA_ERROR_OUT_OF_MEMORY :
                                               CUDA_ERROR_UNKNOWN,
                            trial.skip, 1);
    }
}

static void end_step(void)
{
    if (trial.call != NULL) {
        emulator->fail_call(trial.call, CUDA_SUCCESS, 0, 0);
        return;
    }

    for (unsigned i = 0; emulator->call_name(i) != NULL; ++i) {
        steps[num_steps - 1].calls[i] += emulator->num_calls(
                emulator->call_name(i));
    }
}

/* Later steps must work again */
static bool has_worked(ucs_status_t status)
{
    REQUIRE((status == UCS_OK) ||
            (is_trial_step() && UCS_STATUS_IS_ERR(status)));
    return status == UCS_OK;
}

static uint32_t seed_of(size_t kind)
{
    return 10 + kind;
}

static void get_mappings_open(rc_node_t *node, void *count)
{
    *(uint64_t *)count = test_rc_counter("mappings_open");
}

static ucs_status_t pack(rc_remote_t *own)
{
    ucs_status_t status;
    uct_mem_h memh;

    UCS_CHECK(uct_md_mem_reg(rc.node.md, (void *)own->address, own->length,
                             UCT_MD_MEM_ACCESS_RMA, &memh));
    status = uct_md_mkey_pack(rc.node.md, memh, own->key);
    UCS_CHECK(uct_md_mem_dereg(rc.node.md, memh));
    return status;
}

/* The other process imports, so the exporter's thread makes calls too */
static void lend(size_t kind)
{
    rc_remote_t own = {.length = SMALL};
    test_allocator_t allocator;
    uint64_t num_open = 1;
    CUdeviceptr buffer;
    bool has_arrived;

    CU_CHECK(test_allocator_init(&allocator, rc_kinds[kind], 0));
    CU_CHECK(test_alloc(&allocator, SMALL, &buffer));
    test_write_pattern(buffer, SMALL, 5);
    own.address = buffer;

    begin_step("export");
    has_arrived = has_worked(pack(&own)) &&
                  has_worked(rc_owner_fetch(&rc.owner, &own, 5));
    end_step();
    if (!has_arrived) {
        REQUIRE(pack(&own) == UCS_OK);
        REQUIRE(rc_owner_fetch(&rc.owner, &own, 5) == UCS_OK);
    }

    CU_CHECK(test_free(&allocator, buffer, SMALL));
    CU_CHECK(test_allocator_cleanup(&allocator));
    if (kind == RC_NUM_KINDS - 1) {
        begin_step("reporting frees");
        while ((num_open > 0) && ((trial.call == NULL) || is_trial_step())) {
            test_sleep_ms(10);
            rc_owner_call(&rc.owner, get_mappings_open, &num_open,
                          sizeof(num_open));
        }
        end_step();
    }
}

static void unpack(size_t kind)
{
    ucs_status_t status;

    remotes[kind] = rc_owner_alloc(&rc.owner, rc_kinds[kind], LARGE,
                                   seed_of(kind));
    begin_step("unpacking");
    status = uct_rkey_unpack(rc.node.component, remotes[kind].key,
                             &rkeys[kind]);
    end_step();
    if (!has_worked(status)) {
        REQUIRE(uct_rkey_unpack(rc.node.component, remotes[kind].key,
                                &rkeys[kind]) == UCS_OK);
    }
}

typedef enum {
    POLL,
    SLEEP,
    DESTROY_ENDPOINT
} wait_t;

static void await(rc_node_t *node, uct_ep_h ep, rc_completion_t *comp,
                  wait_t how)
{
    if (how == DESTROY_ENDPOINT) {
        uct_ep_destroy(ep);
        REQUIRE(comp->num_calls == 1);
    }

    while ((how == SLEEP) && (comp->num_calls == 0)) {
        const ucs_status_t status = rc_node_arm(node);

        /* UCP aborts on any other */
        REQUIRE((status == UCS_OK) || (status == UCS_ERR_BUSY));
        REQUIRE((status != UCS_OK) || rc_node_is_woken(node, 10000));
        uct_worker_progress(node->worker);
    }

    rc_node_wait(node, comp);
}

/* Gets each kind of memory, one after another, on one endpoint */
static void copy(const char *name, rc_node_t *node, uct_ep_h ep, size_t length,
                 wait_t how)
{
    static uint8_t at_end[RC_NUM_KINDS * LARGE], later[sizeof(at_end)];
    ucs_status_t statuses[RC_NUM_KINDS];
    rc_completion_t comps[RC_NUM_KINDS];
    rc_completion_t *last = NULL;

    /* The wait for a second copy would hide that the first was not awaited */
    const size_t count = (how == DESTROY_ENDPOINT) ? 1 : RC_NUM_KINDS;

    begin_step(name);
    for (size_t i = 0; i < count; ++i) {
        rc_completion_init(&comps[i], 1);
        statuses[i] = rc_get(ep, rc.local + (i * LARGE), length,
                             remotes[i].address, &rkeys[i], &comps[i]);
        if (statuses[i] == UCS_INPROGRESS) {
            last = &comps[i];
            if (how == POLL) {
                await(node, ep, last, how);
            }
        }
    }
    if (last != NULL) {
        await(node, ep, last, how);
    }
    if ((last == NULL) || (how != DESTROY_ENDPOINT)) {
        uct_ep_destroy(ep);
    }
    end_step();

    /* A completion frees the buffer, so not even a failed copy may come late */
    CU_CHECK(cuMemcpyDtoH(at_end, rc.local, sizeof(at_end)));
    CU_CHECK(cuCtxSynchronize());
    CU_CHECK(cuMemcpyDtoH(later, rc.local, sizeof(later)));
    REQUIRE(memcmp(at_end, later, sizeof(later)) == 0);

    for (size_t i = 0; i < count; ++i) {
        REQUIRE(comps[i].num_calls == (statuses[i] == UCS_INPROGRESS));
        if (statuses[i] == UCS_INPROGRESS) {
            statuses[i] = comps[i].uct.status;
        }
        if ((how != DESTROY_ENDPOINT) && has_worked(statuses[i])) {
            test_expect_pattern(rc.local + (i * LARGE), length, seed_of(i));
        }
    }

    uct_worker_progress(node->worker);
    CU_CHECK(cuMemsetD8(rc.local, 0, sizeof(at_end)));
    CU_CHECK(cuCtxSynchronize());
}

static void copy_by(const char *counter, const char *setting, const char *value,
                    size_t length)
{
    const uint64_t before = test_rc_counter(counter);
    rc_node_t node;

    setenv(setting, value, 1);
    rc_node_open(&node);
    copy(counter, &node, rc_node_connect(&node, &rc.owner.address), length,
         POLL);
    REQUIRE(has_failed || (test_rc_counter(counter) > before));
    rc_node_close(&node);
}

/* The copies wait behind a kernel, if the trial is about them */
static void copy_late(const char *name, const test_kernels_t *kernels,
                      CUstream stream, size_t length, wait_t how)
{
    if ((trial.call == NULL) || (trial.step == num_steps)) {
        CU_CHECK(test_kernels_spin(kernels, SPIN_NS, 1, stream));
    }
    copy(name, &rc.node, rc_node_connect(&rc.node, &rc.owner.address), length,
         how);
}

static void copy_by_every_path(void)
{
    test_kernels_t kernels;
    CUstream stream;

    copy_by("kernel_launches", "UCX_CUDA_IPC_RC_GRAPH_AFTER", "inf", SMALL);
    copy_by("graph_launches", "UCX_CUDA_IPC_RC_GRAPH_AFTER", "0", SMALL);
    copy_by("memcpy_launches", "UCX_CUDA_IPC_RC_KERNEL_MAX_SIZE", "0", LARGE);
    setenv("UCX_CUDA_IPC_RC_KERNEL_MAX_SIZE", "1m", 1);
    copy_by("detours", "UCX_CUDA_IPC_RC_DETOUR", "on", SMALL);
    copy_by("detours", "UCX_CUDA_IPC_RC_DETOUR", "on", LARGE);

    CU_CHECK(test_kernels_load(&kernels));
    stream = rc_find_stream(rc.ep);
    uct_ep_destroy(rc.ep);
    copy_late("arming for a kernel", &kernels, stream, SMALL, SLEEP);
    copy_late("arming for a memcpy", &kernels, stream, LARGE, SLEEP);
    copy_late("destroying an endpoint", &kernels, stream, SMALL,
              DESTROY_ENDPOINT);
    CU_CHECK(test_kernels_unload(&kernels));
}

static void see_frees(void)
{
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        rc_owner_free(&rc.owner, &remotes[i]);
    }

    begin_step("a peer's frees");
    if ((trial.call == NULL) || is_trial_step()) {
        rc_await_open_mappings(1);
    }
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        rc_release(&rkeys[i]);
    }
    end_step();
}

static void run_scenario(void)
{
    setenv("UCX_CUDA_IPC_RC_DETOUR", "off", 1);
    setenv("UCX_CUDA_IPC_RC_GRAPH_AFTER", "0", 1);
    setenv("UCX_CUDA_IPC_RC_KERNEL_MAX_SIZE", "64k", 1);
    begin_step("opening");
    rc_node_open(&rc.node);
    rc.ep = rc_node_connect(&rc.node, &rc.owner.address);
    end_step();

    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        lend(i);
        unpack(i);
    }
    rc.remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN, RC_BUFFER_SIZE,
                               RC_NO_PATTERN);
    rc.rkey   = rc_unpack(&rc.remote);
    copy_by_every_path();
    first_releasing_step = num_steps;
    see_frees();

    begin_step("closing");
    rc_release(&rc.rkey);
    rc_node_close(&rc.node);
    end_step();
}

static uint64_t objects_that_may_stay(emu_object_t object)
{
    /* A kernel that has loaded stays for as long as its context lives */
    if (object == EMU_OBJECT_MODULE) {
        return (trial.call == NULL) || (strcmp(trial.call, "cuFuncLoad") != 0);
    }

    for (size_t i = 0; (trial.call != NULL) && (i < TEST_ARRAY_SIZE(releases));
         ++i) {
        if ((releases[i].object == object) &&
            (strcmp(releases[i].call, trial.call) == 0)) {
            return 1;
        }
    }

    return 0;
}

/* Nothing can be released in a context that cannot be entered */
static bool is_kept_from_releasing(void)
{
    return (trial.call != NULL) && (trial.step >= first_releasing_step) &&
           ((strcmp(trial.call, "cuCtxGetId") == 0) ||
            (strcmp(trial.call, "cuCtxPushCurrent") == 0) ||
            (strcmp(trial.call, "cuThreadExchangeStreamCaptureMode") == 0));
}

static void run_trial(test_peer_t *parent, void *unused)
{
    uint64_t objects[EMU_OBJECT_LAST], num_kept = 0;
    size_t descriptors;

    signal(SIGALRM, SIG_DFL);
    alarm(TRIAL_SECONDS);
    rc_owner_start(&rc.owner, NULL);
    test_log_capture();

    /* What UCX and the driver set up once is no leak. Without a context, this
     * leaves the loading of the kernel to the scenario. */
    rc_node_open(&rc.node);
    rc_node_close(&rc.node);
    test_use_device(0);
    CU_CHECK(cuMemAlloc(&rc.local, RC_BUFFER_SIZE));
    CU_CHECK(cuMemsetD8(rc.local, 0, 1));
    descriptors = test_count_descriptors();
    for (int i = 0; i < EMU_OBJECT_LAST; ++i) {
        objects[i] = emulator->num_objects(i);
    }

    run_scenario();

    for (int i = 0; i < EMU_OBJECT_LAST; ++i) {
        const uint64_t kept = emulator->num_objects(i) - objects[i];

        REQUIRE((kept <= objects_that_may_stay(i)) || is_kept_from_releasing());
        num_kept += (i == EMU_OBJECT_MODULE) ? 0 : kept;
    }

    /* The emulator's memory holds descriptors */
    REQUIRE((num_kept > 0) || (test_count_descriptors() == descriptors));
    REQUIRE(test_rc_counter("mappings_open") == 0);
    REQUIRE(test_rc_counter("streams_open") == 0);
    rc_owner_stop(&rc.owner);
}

static void join_trial(test_peer_t *process, const char *name)
{
    int status;

    ck_assert_int_eq(waitpid(process->pid, &status, 0), process->pid);
    close(process->socket);
    if (status != 0) {
        fprintf(stderr, "%s: the trial ended with status 0x%x\n", name, status);
        ck_abort();
    }
}

START_TEST(each_driver_call_fails_in_turn)
{
    char names[PARALLEL_TRIALS][sizeof(trial_name)];
    test_peer_t processes[PARALLEL_TRIALS];
    unsigned started = 0, joined = 0;

    emulator = test_require_emulator();
    ck_assert_ptr_null(emulator->call_name(MAX_CALLS));
    steps = mmap(NULL, MAX_STEPS * sizeof(*steps), PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(steps, MAP_FAILED);
    test_peer_start(&processes[0], run_trial, NULL);
    test_peer_join(&processes[0]);

    for (trial.step = 0; steps[trial.step].name != NULL; ++trial.step) {
        const step_t *step = &steps[trial.step];

        for (unsigned i = 0; (trial.call = emulator->call_name(i)) != NULL;
             ++i) {
            for (trial.skip = 0;
                 (trial.skip < OCCURRENCES) && (trial.skip < step->calls[i]);
                 ++trial.skip) {
                const unsigned slot = started++ % PARALLEL_TRIALS;

                if (started > PARALLEL_TRIALS) {
                    join_trial(&processes[slot], names[slot]);
                    ++joined;
                }
                snprintf(trial_name, sizeof(trial_name),
                         "%s number %u fails in step %u (%s)", trial.call,
                         trial.skip + 1, trial.step, step->name);
                memcpy(names[slot], trial_name, sizeof(trial_name));
                test_peer_start(&processes[slot], run_trial, NULL);
            }
        }
    }

    for (; joined < started; ++joined) {
        join_trial(&processes[joined % PARALLEL_TRIALS],
                   names[joined % PARALLEL_TRIALS]);
    }
    printf("%u trials\n", started);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("failing_calls");
    TCase *calls = test_add_case(suite, "failing_calls", NULL, NULL);

    tcase_set_timeout(calls, 600);
    tcase_add_test(calls, each_driver_call_fails_in_turn);
    return test_run_suite(suite);
}
