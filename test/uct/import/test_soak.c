/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Two processes free, remap and read each other's buffers at random, beside
 * waiting streams and captures. A third, which never uses CUDA, stops either,
 * and kills and replaces the second. They keep their books in shared memory. */

#include "rc_fixture.h"
#include "rc_job.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#define NUM_SLOTS   8
#define MAX_LENGTH  (3 * RC_CHUNK_SIZE)
#define MAX_CHECKED ((size_t)4096) /* The bytes at a buffer's end */
#define MAX_WAIT_MS 10
#define MAX_STOP_MS 250

/* In a round, the second process lives for at least so many of its steps */
#define MIN_STEPS 200

typedef enum {
    READS,
    REFUSALS,
    FREES,
    REMAPS,
    WAITS,
    CAPTURES,
    STOPS,
    KILLS,
    NUM_TALLIES
} tally_t;

static const char *const tally_names[NUM_TALLIES] = {
        "reads", "refusals", "frees", "remaps",
        "waits", "captures", "stops", "kills"};

typedef struct {
    pthread_mutex_t lock; /* No free or remap happens under a read */
    uint64_t serial;      /* Of the allocation, or zero */
    unsigned life;
    uint32_t seed;
    rc_remote_t remote;
} slot_t;

typedef struct {
    slot_t slots[NUM_SLOTS];
    atomic_uint life; /* Raised before a kill */
    atomic_uint steps;
} side_t;

static struct {
    side_t sides[2];
    atomic_uint last_serial;
    atomic_bool is_over;
    atomic_uint tallies[NUM_TALLIES];
} * board;

/* The rest is each process's own */
static side_t *own, *other;
static uint64_t random_state;
static test_allocator_t allocators[RC_NUM_KINDS];
static uct_md_h staging_md;
static uct_mem_h registrations[NUM_SLOTS];
static CUstream stream;
static test_gate_t gate;

static struct {
    uint64_t serial;
    unsigned life;
    uint64_t address;
    uct_rkey_bundle_t rkey;
} keys[NUM_SLOTS];

static uint32_t draw(uint32_t bound)
{
    return test_random(&random_state, bound);
}

/* What a killed process has left in a slot belongs to a life that is over */
static bool try_lock(slot_t *slot)
{
    const int error = pthread_mutex_trylock(&slot->lock);

    return (error == 0) || ((error == EOWNERDEAD) &&
                            (pthread_mutex_consistent(&slot->lock) == 0));
}

static uint64_t checked_address(const rc_remote_t *remote)
{
    return remote->address + remote->length - MAX_CHECKED;
}

static void fill(slot_t *slot)
{
    slot->seed = 1 + draw(250);
    test_write_pattern(checked_address(&slot->remote), MAX_CHECKED, slot->seed);
}

/* Registers as ucp_mem_map() does, with the stager's domain too */
static void allocate(slot_t *slot, unsigned index)
{
    const unsigned kind = draw(RC_NUM_KINDS);
    rc_remote_t *remote = &slot->remote;
    CUdeviceptr address;

    remote->kind   = rc_kinds[kind];
    remote->length = MAX_CHECKED +
                     draw((MAX_LENGTH - MAX_CHECKED) >> (4 * draw(3)));
    CU_CHECK(test_alloc(&allocators[kind], remote->length, &address));
    remote->address = address;
    UCS_CHECK(uct_md_mem_reg(staging_md, (void *)address, remote->length,
                             UCT_MD_MEM_ACCESS_RMA, &registrations[index]));
    rc_node_pack_key(&rc.node, address, remote->length, remote->key);
    fill(slot);
    slot->life   = own->life;
    slot->serial = ++board->last_serial;
}

static test_allocator_t *allocator_of(const rc_remote_t *remote)
{
    test_allocator_t *allocator = allocators;

    while (allocator->kind != remote->kind) {
        ++allocator;
    }
    return allocator;
}

static void change_slot(unsigned index)
{
    slot_t *slot              = &own->slots[index];
    const rc_remote_t *remote = &slot->remote;

    if (!try_lock(slot)) {
        return;
    }

    if (registrations[index] == NULL) {
        allocate(slot, index);
    } else if ((remote->kind == TEST_ALLOC_VMM) && (draw(3) > 0)) {
        const uint64_t last  = remote->address + remote->length - 1;
        const uint64_t chunk = last -
                               ((last - remote->address) % RC_CHUNK_SIZE);

        CU_CHECK(cuMemUnmap(chunk, RC_CHUNK_SIZE));
        CU_CHECK(test_alloc_refill(allocator_of(remote), chunk));
        fill(slot);
        ++board->tallies[REMAPS];
    } else {
        UCS_CHECK(uct_md_mem_dereg(staging_md, registrations[index]));
        registrations[index] = NULL;
        CU_CHECK(test_free(allocator_of(remote), remote->address,
                           remote->length));
        slot->serial = 0;
        ++board->tallies[FREES];
    }
    pthread_mutex_unlock(&slot->lock);
}

static ucs_status_t copy(__typeof__(rc_put) *post, unsigned index)
{
    rc_completion_t comp;
    ucs_status_t status;

    rc_completion_init(&comp, 1);
    status = post(rc.ep, rc.local, MAX_CHECKED, keys[index].address,
                  &keys[index].rkey, &comp);
    if (status == UCS_INPROGRESS) {
        status = rc_node_wait(&rc.node, &comp);
    }

    /* A key alone says whose memory it is, so any endpoint serves */
    if (status == UCS_ERR_CONNECTION_RESET) {
        uct_ep_destroy(rc.ep);
        rc.ep = rc_node_connect(&rc.node, &rc.node.address);
    }
    return status;
}

static void drop_key(unsigned index)
{
    if (keys[index].serial != 0) {
        rc_release(&keys[index].rkey);
        keys[index].serial = 0;
    }
}

/* Only a kill excuses a failure. Returns the seed of what has arrived, or zero.
 */
static uint32_t read_locked(const slot_t *slot, unsigned index)
{
    ucs_status_t status = UCS_OK;

    if ((keys[index].serial != 0) && (keys[index].serial != slot->serial) &&
        (keys[index].life == other->life)) {
        status = copy(rc_put, index);
        ck_assert_msg((status == UCS_ERR_INVALID_ADDR) ||
                              (keys[index].life != other->life),
                      "a put into freed memory gave %d", status);
        ++board->tallies[REFUSALS];
    }
    if ((keys[index].serial != slot->serial) || (draw(8) == 0)) {
        drop_key(index);
    }
    if (slot->serial == 0) {
        return 0;
    }

    status = (keys[index].serial != 0) ?
                     UCS_OK :
                     uct_rkey_unpack(rc.node.component, slot->remote.key,
                                     &keys[index].rkey);
    if (status == UCS_OK) {
        keys[index].serial  = slot->serial;
        keys[index].life    = slot->life;
        keys[index].address = checked_address(&slot->remote);
        status              = copy(rc_get, index);
    }

    /* A killed owner may also have left its slot half written */
    if (slot->life != other->life) {
        return 0;
    }

    UCS_CHECK(status);
    return slot->seed;
}

static uint32_t read_slot(unsigned index)
{
    slot_t *slot  = &other->slots[index];
    uint32_t seed = 0;

    if (try_lock(slot)) {
        seed = (slot->life == other->life) ? read_locked(slot, index) : 0;
        pthread_mutex_unlock(&slot->lock);
    }
    return seed;
}

static uint32_t read_while_a_stream_waits(unsigned index)
{
    uint32_t seed;

    *gate.word = 0;
    test_gate_park(&gate, stream);
    test_sleep_ms(draw(MAX_WAIT_MS));
    seed = read_slot(index);
    test_gate_open(&gate);
    CU_CHECK(cuStreamSynchronize(stream));
    ++board->tallies[WAITS];
    return seed;
}

static uint32_t read_in_a_capture(unsigned index)
{
    CUgraph graph;
    uint32_t seed;

    CU_CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CU_CHECK(cuMemsetD8Async(rc.local, 0, 1, stream));
    test_sleep_ms(draw(MAX_WAIT_MS));
    seed = read_slot(index);
    CU_CHECK(cuStreamEndCapture(stream, &graph));
    CU_CHECK(cuGraphDestroy(graph));
    ++board->tallies[CAPTURES];
    return seed;
}

static void step(void)
{
    const unsigned index = draw(NUM_SLOTS), choice = draw(12);
    uint32_t seed = 0;

    if (choice == 0) {
        seed = read_while_a_stream_waits(index);
    } else if (choice == 1) {
        seed = read_in_a_capture(index);
    } else if (choice < 8) {
        seed = read_slot(index);
    } else {
        change_slot(index);
    }

    if (seed != 0) {
        test_expect_pattern(rc.local, MAX_CHECKED, seed);
        ++board->tallies[READS];
    }
    test_log_forget();
    ++own->steps;
}

static void set_up(void)
{
    test_log_capture();
    test_use_device(0);
    rc_node_open(&rc.node);
    staging_md = rc_md_open("cuda_staging");

    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        CU_CHECK(test_allocator_init(&allocators[i], rc_kinds[i],
                                     RC_CHUNK_SIZE));
    }
    CU_CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    test_gate_init(&gate);

    /* The first key loads the copy kernel, which would wait for a stream */
    rc.ep             = rc_node_connect(&rc.node, &rc.node.address);
    rc.local          = test_alloc_pattern(MAX_CHECKED, 1);
    rc.remote.address = test_alloc_pattern(MAX_CHECKED, 2);
    rc.remote.length  = MAX_CHECKED;
    rc_node_pack_key(&rc.node, rc.remote.address, MAX_CHECKED, rc.remote.key);
    rc_expect_remote(&rc.remote, 2);
}

static void serve(test_peer_t *supervisor, void *side)
{
    size_t descriptors;

    own   = side;
    other = &board->sides[own == board->sides];
    set_up();
    descriptors = test_count_descriptors();
    while (!board->is_over) {
        step();
    }

    /* Only the first process gets here, after the last kill. It still has keys.
     */
    rc_await_open_mappings(0);
    for (unsigned i = 0; i < NUM_SLOTS; ++i) {
        drop_key(i);
        while (registrations[i] != NULL) {
            change_slot(i);
        }
    }
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        CU_CHECK(test_allocator_cleanup(&allocators[i]));
    }

    uct_ep_destroy(rc.ep);
    uct_md_close(staging_md);
    rc_node_close(&rc.node);
    ck_assert_uint_le(test_count_descriptors(), descriptors);
}

static void expect_alive(const test_peer_t *process)
{
    siginfo_t info = {0};

    ck_assert_int_eq(
            waitid(P_PID, process->pid, &info, WEXITED | WNOHANG | WNOWAIT), 0);
    ck_assert_msg(info.si_pid == 0, "a process has ended by itself");
}

/* Both have to keep stepping, or the test's time runs out */
static void run_round(test_peer_t processes[2])
{
    const unsigned num_steps = MIN_STEPS + draw(10 * MIN_STEPS);

    board->sides[0].steps = 0;
    board->sides[1].steps = 0;
    test_peer_start(&processes[1], serve, &board->sides[1]);
    while ((board->sides[0].steps < MIN_STEPS) ||
           (board->sides[1].steps < num_steps)) {
        const pid_t pid = processes[draw(2)].pid;

        test_sleep_ms(draw(MAX_STOP_MS));
        ck_assert_int_eq(kill(pid, SIGSTOP), 0);
        test_sleep_ms(draw(MAX_STOP_MS >> (2 * draw(3))));
        ck_assert_int_eq(kill(pid, SIGCONT), 0);
        ++board->tallies[STOPS];
        expect_alive(&processes[0]);
        expect_alive(&processes[1]);
    }

    test_sleep_ms(draw(MAX_WAIT_MS));
    ++board->sides[1].life;
    test_peer_kill(&processes[1]);
    ++board->tallies[KILLS];
}

static void open_board(void)
{
    pthread_mutexattr_t attr;

    board = rc_job_share(sizeof(*board));
    pthread_mutexattr_init(&attr);
    pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
    for (unsigned i = 0; i < 2 * NUM_SLOTS; ++i) {
        pthread_mutex_init(&board->sides[i % 2].slots[i / 2].lock, &attr);
    }
    pthread_mutexattr_destroy(&attr);
}

START_TEST(frees_and_remaps_meet_streams_captures_stops_and_kills)
{
    const double end = test_time_seconds() + test_soak_seconds();
    test_peer_t processes[2];

    open_board();
    random_state = 2027;
    test_peer_start(&processes[0], serve, &board->sides[0]);
    do {
        run_round(processes);
    } while (test_time_seconds() < end);

    board->is_over = true;
    test_peer_join(&processes[0]);
    for (int i = 0; i < NUM_TALLIES; ++i) {
        printf("%u %s\n", board->tallies[i], tally_names[i]);
        ck_assert_msg(board->tallies[i] > 0, "there were no %s",
                      tally_names[i]);
    }
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("soak");
    TCase *soak  = test_add_case(suite, "soak", NULL, NULL);

    tcase_set_timeout(soak, test_soak_seconds() + 60);
    tcase_add_test(soak,
                   frees_and_remaps_meet_streams_captures_stops_and_kills);
    return test_run_suite(suite);
}
