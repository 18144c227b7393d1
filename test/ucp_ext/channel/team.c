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
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_CHANNELS 32
#define MAX_FAILURES 6
#define MAX_LETTER   16384
#define MAX_VERDICT  2560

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
    atomic_uint num_orders_done;
    atomic_bool is_dead;
    char letters[TEAM_SIZE][2][MAX_LETTER];
} member_t;

/* The orders are: to start, to run each job, and to end */
typedef struct {
    atomic_uint num_orders;
    team_job_t job; /* With no function, the order to end */
    atomic_bool wants_dump;
    member_t members[TEAM_SIZE];
} control_t;

team_t team;

static control_t *control;
static int num_ranks = TEAM_SIZE;
static ucp_ext_channel_h channels[MAX_CHANNELS];

/* The keeper is a fork of main() that takes the tests' jobs over this socket.
 * It starts a watchdog for each team, and that starts the ranks. */
static int keeper_socket;
static team_job_t job;
static pid_t pids[TEAM_SIZE];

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

static void await_order(void)
{
    const unsigned count = ++control->members[team.rank].num_orders_done;

    while (control->num_orders <= count) {
        relax();
    }
    job = control->job;
}

static void run_rank(void)
{
    open_rank();
    MEET();
    for (await_order(); job.run != NULL; await_order()) {
        num_ranks = job.num_ranks;
        if (team.rank < num_ranks) {
            job.run(job.variant);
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

static void report_and_kill(void)
{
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

/* Zeroes the rank's pid once it has ended, and fails if it has ended badly */
static bool is_busy(int rank)
{
    const member_t *member = &control->members[rank];
    int status;

    if ((pids[rank] != 0) && (waitpid(pids[rank], &status, WNOHANG) > 0)) {
        pids[rank] = 0;
        if (!member->is_dead && ((status != 0) || (job.run != NULL))) {
            report_and_kill();
            ck_abort_msg("rank %d ended with status 0x%x after %s:%d: %s", rank,
                         status, member->file, member->line, member->text);
        }
    }
    return (pids[rank] != 0) && (member->num_orders_done < control->num_orders);
}

static void give_order(const char *what, double seconds)
{
    const char *multiplier = getenv("CK_TIMEOUT_MULTIPLIER");
    const double limit     = seconds * (test_is_emulator() ? 3 : 1) *
                         ((multiplier != NULL) ? strtod(multiplier, NULL) : 1);
    const double start = test_time_seconds();
    int num_busy;

    control->job = job;
    ++control->num_orders;
    do {
        if (test_time_seconds() - start > limit) {
            report_and_kill();
            ck_abort_msg("%s hung for %.0f s", what, limit);
        }

        test_sleep_ms(1);
        num_busy = 0;
        for (int i = 0; i < TEAM_SIZE; ++i) {
            num_busy += is_busy(i);
        }
    } while (num_busy > 0);
}

static void start_ranks(void)
{
    ck_assert_int_eq(setenv("UCX_TLS", job.tls, 1), 0);
    if (job.variable != NULL) {
        ck_assert_int_eq(setenv(job.variable, job.value, 1), 0);
    }

    team.has_rc = (strstr(job.tls, "cuda_rc") != NULL);
    control     = mmap(NULL, sizeof(*control), PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(control, MAP_FAILED);
    for (team.rank = 0; team.rank < TEAM_SIZE; ++team.rank) {
        pids[team.rank] = fork();
        if (pids[team.rank] == 0) {
            close(keeper_socket);
            run_rank();
        }
        ck_assert_int_gt(pids[team.rank], 0);
    }
    give_order("the start", START_LIMIT);
}

static bool has_lost_a_rank(void)
{
    bool has_lost = false;

    for (int i = 0; i < TEAM_SIZE; ++i) {
        has_lost |= control->members[i].is_dead;
    }
    return has_lost;
}

/* False once the suite has ended */
static bool receive_job(void)
{
    return recv(keeper_socket, &job, sizeof(job), 0) == sizeof(job);
}

/* Empty if the job has passed */
static void send_verdict(const char *verdict)
{
    (void)send(keeper_socket, verdict, strlen(verdict) + 1, MSG_NOSIGNAL);
}

/* The watchdog is a test of a suite of its own, so that the ranks may use
 * Check's assertions. Its result is the verdict on the team's last job. */
START_TEST(watchdog)
{
    const team_job_t first = job;

    start_ranks();
    do {
        ck_assert_msg((job.tls == first.tls) &&
                              (job.variable == first.variable),
                      "a job with another environment needs a new team");
        give_order("the scenario", SCENARIO_LIMIT);
        if (job.is_last || has_lost_a_rank()) {
            break;
        }
        send_verdict("");
    } while (receive_job());

    job.run = NULL;
    give_order("the clean-up", SCENARIO_LIMIT);
}
END_TEST

static bool run_team(void)
{
    Suite *suite    = suite_create("team");
    TCase *tcase    = test_add_case(suite, "team", NULL, NULL);
    SRunner *runner = srunner_create(suite);
    TestResult **results;
    bool has_passed;

    tcase_set_timeout(tcase, 0);
    tcase_add_test(tcase, watchdog);
    srunner_set_fork_status(runner, CK_FORK);
    srunner_run(runner, "team", "team", CK_SILENT);

    results    = srunner_results(runner);
    has_passed = (tr_rtype(results[0]) == CK_PASS);
    send_verdict(has_passed ? "" : tr_msg(results[0]));
    free(results);
    srunner_free(runner);
    return has_passed;
}

static void run_keeper(void)
{
    static const char *const logs[] = {
            "CK_LOG_FILE_NAME", "CK_TAP_LOG_FILE_NAME", "CK_XML_LOG_FILE_NAME"};
    int num_failures = 0;

    /* These files are the outer suite's */
    for (size_t i = 0; i < TEST_ARRAY_SIZE(logs); ++i) {
        unsetenv(logs[i]);
    }

    while (receive_job()) {
        if (num_failures < MAX_FAILURES) {
            num_failures += !run_team();
        } else {
            send_verdict("not run: too many have failed, and each may hang");
        }
    }
    exit((num_failures == 0) ? EXIT_SUCCESS : EXIT_FAILURE);
}

int team_run_suite(Suite *suite)
{
    int sockets[2], result, status;
    pid_t keeper;

    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    if ((socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0) ||
        ((keeper = fork()) < 0)) {
        perror("cannot start the keeper");
        return EXIT_FAILURE;
    }

    keeper_socket = sockets[keeper == 0];
    close(sockets[keeper != 0]);
    if (keeper == 0) {
        /* Check frees a suite only with a runner */
        srunner_free(srunner_create(suite));
        run_keeper();
    }

    result = test_run_suite(suite);
    close(keeper_socket);
    return ((waitpid(keeper, &status, 0) == keeper) && (status == 0)) ?
                   result :
                   EXIT_FAILURE;
}

void team_run(const team_job_t *wanted)
{
    char verdict[MAX_VERDICT] = "";

    ck_assert_int_eq(send(keeper_socket, wanted, sizeof(*wanted), MSG_NOSIGNAL),
                     sizeof(*wanted));
    ck_assert_int_gt(recv(keeper_socket, verdict, sizeof(verdict) - 1, 0), 0);
    ck_assert_msg(verdict[0] == '\0', "variant %d: %s", wanted->variant,
                  verdict);
}
