/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "team.h"

#include <ucp_ext/channel/channel.h>

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_CHANNELS 32
#define MAX_FAILURES 3
#define MAX_LETTER   16384

/* Seconds, times CK_TIMEOUT_MULTIPLIER */
#define SCENARIO_LIMIT 15
#define START_LIMIT    10

/* The processes are forks, so they may pass pointers to their constants */
typedef struct {
    _Atomic(const char *) file;
    _Atomic(const char *) text;
    atomic_int line;
    atomic_uint arrivals[TEAM_SIZE + 1]; /* By the barrier's size */
    atomic_uint swaps[TEAM_SIZE];
    atomic_bool is_dead;
    char letters[TEAM_SIZE][2][MAX_LETTER];
} member_t;

typedef struct {
    _Atomic(const team_scenario_t *) scenario; /* NULL while starting */
    atomic_bool wants_dump;
    member_t members[TEAM_SIZE];
} control_t;

team_t team;

static control_t *control;
static int num_ranks = TEAM_SIZE;
static ucp_ext_channel_h channels[MAX_CHANNELS];

void team_step(const char *file, int line, const char *text)
{
    member_t *self = &control->members[team.rank];

    self->file = file;
    self->line = line;
    self->text = text;
}

void team_expect(long long actual, long long expected)
{
    const member_t *self = &control->members[team.rank];

    if (actual != expected) {
        printf("  rank %d: %s:%d: %s gave %lld, not %lld%s%s\n", team.rank,
               self->file, self->line, self->text, actual, expected,
               (actual < 0) ? ": " : "",
               (actual < 0) ? ucs_status_string(actual) : "");
        _exit(EXIT_FAILURE);
    }
}

static void relax(void)
{
    if (ucp_worker_progress(team.worker) == 0) {
        usleep(50);
    }
}

void team_barrier(void)
{
    const unsigned count = ++control->members[team.rank].arrivals[num_ranks];

    for (int i = 0; i < num_ranks; ++i) {
        while ((control->members[i].arrivals[num_ranks] < count) &&
               !control->members[i].is_dead) {
            relax();
        }
    }
}

const void *team_swap(int peer, const void *data, size_t length)
{
    member_t *self       = &control->members[team.rank];
    const unsigned count = self->swaps[peer];

    EXPECT(length <= MAX_LETTER);
    memcpy(self->letters[peer][count % 2], data, length);
    ++self->swaps[peer];
    STEP("swap");
    while (control->members[peer].swaps[team.rank] <= count) {
        relax();
    }
    return control->members[peer].letters[team.rank][count % 2];
}

void team_die(void)
{
    control->members[team.rank].is_dead = true;
    raise(SIGKILL);
}

static void replace_channel(ucp_ext_channel_h from, ucp_ext_channel_h to)
{
    for (int i = 0; i < MAX_CHANNELS; ++i) {
        if (channels[i] == from) {
            channels[i] = to;
            return;
        }
    }
}

ucp_ext_channel_h team_channel(int peer)
{
    ucp_ext_channel_h channel;
    const void *address;
    ucs_status_t status;
    size_t length;

    OK(ucp_ext_channel_create(team.context, team.eps[peer], NULL, &channel));
    OK(ucp_ext_channel_get_address(channel, &address, &length));
    address = team_swap(peer, address, length);
    STEP("ucp_ext_channel_connect");
    while ((status = ucp_ext_channel_connect(channel, address, length)) ==
           UCS_INPROGRESS) {
        relax();
    }

    team_expect(status, UCS_OK);
    replace_channel(NULL, channel);
    return channel;
}

void team_destroy(ucp_ext_channel_h channel)
{
    replace_channel(channel, NULL);
    STEP("ucp_ext_channel_destroy");
    ucp_ext_channel_destroy(channel);
}

void team_fill(size_t offset, size_t length, uint32_t seed, CUstream stream)
{
    OK(test_kernels_fill(&team.kernels, team.arena + offset, length, seed,
                         stream));
}

void team_verify(size_t offset, size_t length, uint32_t seed, CUstream stream)
{
    OK(test_kernels_count_mismatches(&team.kernels, team.arena + offset, length,
                                     seed, (CUdeviceptr)team.mismatches,
                                     stream));
}

static void dump_channel(int index, ucp_ext_channel_h channel)
{
    int shown = 0;

    printf("  rank %d channel %d: error %d, %u pending\n", team.rank, index,
           ucp_ext_channel_error(channel), channel->num_pending);
    for (int i = 0; (i < UCP_EXT_NUM_SLOTS) && (shown < 3); ++i) {
        const ucp_ext_transfer_t *transfer = &channel->transfers[i];
        const ucp_ext_flags_t *flags       = ucp_ext_transfer_flags(transfer);

        if (transfer->is_active) {
            ++shown;
            printf("    slot %d %s, value %u: ready %u copying %u done %u "
                   "passed %u/%u\n",
                   i, transfer->is_copier ? "copier" : "owner", transfer->value,
                   flags->ready, flags->copying, flags->done,
                   flags->owner_passed, flags->copier_passed);
        }
    }
}

/* Takes no lock, as the process is stuck and about to be killed */
static void *dump_on_request(void *unused)
{
    while (!control->wants_dump) {
        test_sleep_ms(50);
    }

    for (int i = 0; i < MAX_CHANNELS; ++i) {
        if (channels[i] != NULL) {
            dump_channel(i, channels[i]);
        }
    }
    return NULL;
}

static void connect_to_all(void)
{
    ucp_address_t *address;
    size_t length;

    OK(ucp_worker_get_address(team.worker, &address, &length));
    for (int peer = 0; peer < TEAM_SIZE; ++peer) {
        const ucp_ep_params_t params = {
                .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                .address    = team_swap(peer, address, length)};

        OK(ucp_ep_create(team.worker, &params, &team.eps[peer]));
    }
    ucp_worker_release_address(team.worker, address);
}

static void open_rank(void)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = UCP_FEATURE_TAG};
    const ucp_worker_params_t worker_params = {0};
    pthread_t thread;

    OK(pthread_create(&thread, NULL, dump_on_request, NULL));
    OK(pthread_detach(thread));
    STEP("test_use_device");
    team.cuda = test_use_device(0);
    OK(ucp_init(&params, NULL, &team.context));
    OK(ucp_worker_create(team.context, &worker_params, &team.worker));
    OK(test_kernels_load(&team.kernels));
    OK(cuStreamCreate(&team.stream, CU_STREAM_NON_BLOCKING));
    OK(cuMemAlloc(&team.arena, TEAM_ARENA_SIZE));
    OK(cuMemHostAlloc((void **)&team.mismatches, sizeof(*team.mismatches),
                      CU_MEMHOSTALLOC_DEVICEMAP));
    *team.mismatches = 0;
    connect_to_all();
}

static void run_rank(const team_scenario_t *scenario)
{
    open_rank();
    for (MEET(); scenario->name != NULL; ++scenario) {
        if (team.rank == 0) {
            control->scenario = scenario;
        }

        num_ranks = scenario->num_ranks;
        if (team.rank < num_ranks) {
            scenario->run(scenario->variant);
            OK(cuCtxSynchronize());
            EXPECT_EQ(*team.mismatches, 0);
        }

        num_ranks = TEAM_SIZE;
        MEET();
    }

    STEP("clean-up");
    ucp_worker_destroy(team.worker);
    ucp_cleanup(team.context);
    exit(EXIT_SUCCESS);
}

/* Zeroes the pids of those that have ended. False if one has failed. */
static bool reap(pid_t *pids, int *num_alive_p)
{
    bool is_good = true;
    int status;

    for (int i = 0; i < TEAM_SIZE; ++i) {
        if ((pids[i] != 0) && (waitpid(pids[i], &status, WNOHANG) > 0)) {
            pids[i] = 0;
            --*num_alive_p;
            if ((status != 0) && !control->members[i].is_dead) {
                printf("  rank %d ended with status 0x%x\n", i, status);
                is_good = false;
            }
        }
    }
    return is_good;
}

static const char *name_of(const team_scenario_t *scenario)
{
    return (scenario != NULL) ? scenario->name : "start";
}

static bool watch(pid_t *pids)
{
    const char *multiplier = getenv("CK_TIMEOUT_MULTIPLIER");
    const double scale = ((multiplier != NULL) ? strtod(multiplier, NULL) : 1) *
                         (test_is_emulator() ? 3 : 1);
    const team_scenario_t *current = NULL;
    double since                   = test_time_seconds();
    int num_alive                  = TEAM_SIZE;

    while (reap(pids, &num_alive)) {
        const double elapsed = test_time_seconds() - since;

        if ((control->scenario != current) || (num_alive == 0)) {
            printf("ok %5.2f s  %s\n", elapsed, name_of(current));
            current = control->scenario;
            since += elapsed;
        } else if (elapsed >
                   scale * ((current != NULL) ? SCENARIO_LIMIT : START_LIMIT)) {
            printf("  hung for %.0f s\n", elapsed);
            return false;
        }

        if (num_alive == 0) {
            return true;
        }
        test_sleep_ms(1);
    }
    return false;
}

static void report_and_kill(const pid_t *pids)
{
    printf("FAILED: %s\n", name_of(control->scenario));
    for (int i = 0; i < TEAM_SIZE; ++i) {
        const member_t *member = &control->members[i];

        if (member->file != NULL) {
            printf("  rank %d is at %s:%d: %s\n", i, member->file, member->line,
                   member->text);
        }
    }

    control->wants_dump = true;
    test_sleep_ms(150);
    for (int i = 0; i < TEAM_SIZE; ++i) {
        if (pids[i] != 0) {
            kill(pids[i], SIGKILL);
        }
    }
    for (int i = 0; i < TEAM_SIZE; ++i) {
        if (pids[i] != 0) {
            waitpid(pids[i], NULL, 0);
        }
    }
}

void team_run(const char *tls, const team_scenario_t *scenarios)
{
    int num_failures = 0;
    pid_t pids[TEAM_SIZE];

    printf("%s, with UCX_TLS=%s\n", tcase_name(), tls);
    ck_assert_int_eq(setenv("UCX_TLS", tls, 1), 0);
    team.has_rc = (strstr(tls, "cuda_rc") != NULL);
    control     = mmap(NULL, sizeof(*control), PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(control, MAP_FAILED);

    while ((scenarios->name != NULL) && (num_failures < MAX_FAILURES)) {
        memset(control, 0, sizeof(*control));
        for (team.rank = 0; team.rank < TEAM_SIZE; ++team.rank) {
            pids[team.rank] = fork();
            if (pids[team.rank] == 0) {
                run_rank(scenarios);
            }
            ck_assert_int_gt(pids[team.rank], 0);
        }

        if (watch(pids)) {
            break;
        }

        report_and_kill(pids);
        ++num_failures;
        if (control->scenario == NULL) {
            break;
        }
        scenarios = control->scenario + 1;
    }

    ck_assert_msg(num_failures == 0, "%d scenarios failed: see the output",
                  num_failures);
}
