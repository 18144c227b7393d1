/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "test_common.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define TEST_TIME_LIMIT_SECONDS 30

/* Automake's code for a skipped program */
#define TEST_EXIT_SKIPPED 77

/* Shared with the tests' processes, as Check has no result for a skip */
static int *num_skipped;

TCase *test_add_case(Suite *suite, const char *name, SFun setup, SFun teardown)
{
    TCase *tcase = tcase_create(name);

    tcase_set_timeout(tcase, TEST_TIME_LIMIT_SECONDS);
    tcase_add_checked_fixture(tcase, setup, teardown);
    suite_add_tcase(suite, tcase);
    return tcase;
}

int test_run_suite(Suite *suite)
{
    int num_run, num_failed;
    SRunner *runner;

    num_skipped = mmap(NULL, sizeof(*num_skipped), PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (num_skipped == MAP_FAILED) {
        perror("mmap");
        return EXIT_FAILURE;
    }

    /* A forked test would otherwise print its parent's buffer again */
    (void)setvbuf(stdout, NULL, _IOLBF, 0);

    runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_FORK);
    srunner_run_all(runner, CK_ENV);
    num_run    = srunner_ntests_run(runner);
    num_failed = srunner_ntests_failed(runner);
    srunner_free(runner);

    if (*num_skipped > 0) {
        printf("Skipped: %d of the %d checks\n", *num_skipped, num_run);
    }
    if (num_failed > 0) {
        return EXIT_FAILURE;
    }
    return (*num_skipped >= num_run) ? TEST_EXIT_SKIPPED : EXIT_SUCCESS;
}

void test_skip(const char *reason)
{
    printf("SKIP: %s: %s\n", tcase_name(), reason);
    (void)fflush(stdout);
    ++*num_skipped;

    /* Not exit(): a leak checker would count what the test had set up */
    _exit(EXIT_SUCCESS);
}

double test_time_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + ((double)now.tv_nsec * 1e-9);
}

int test_soak_seconds(void)
{
    const char *setting = getenv("CUDA_RC_TEST_SOAK_SECONDS");

    return (setting != NULL) ? (int)strtol(setting, NULL, 10) : 6;
}

void test_sleep_ms(unsigned milliseconds)
{
    struct timespec left = {.tv_sec  = milliseconds / 1000,
                            .tv_nsec = (milliseconds % 1000) * 1000000L};

    while ((nanosleep(&left, &left) != 0) && (errno == EINTR)) {
    }
}

size_t test_count_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    size_t count   = 0;

    ck_assert_ptr_nonnull(directory);
    while (readdir(directory) != NULL) {
        ++count;
    }
    closedir(directory);
    return count;
}

size_t test_count_memory_maps(const char *pattern)
{
    FILE *maps   = fopen("/proc/self/maps", "r");
    size_t count = 0;
    char line[512];

    ck_assert_ptr_nonnull(maps);
    while (fgets(line, sizeof(line), maps) != NULL) {
        count += (fnmatch(pattern, line, 0) == 0);
    }
    (void)fclose(maps);
    return count;
}
