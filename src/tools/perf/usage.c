/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "allocator.h"
#include "options.h"
#include "parse.h"
#include "registry.h"
#include "util.h"

static void perf_print_test(const perf_test_t *test)
{
    const perf_test_option_t *option;
    char size[PERF_SIZE_TEXT_MAX];
    unsigned i;

    printf("  %-15s %s", test->name, test->summary);
    if (test->default_window != 0) {
        printf(" (-O %u)", test->default_window);
    }

    printf("\n");
    if (test->default_size != 0) {
        printf("%20s-s is %s by default\n", "",
               perf_format_size(test->default_size, size));
    }

    for (i = 0; i < PERF_MAX_TEST_OPTIONS; ++i) {
        option = test->options[i];
        if (option == NULL) {
            continue;
        }

        printf("%20s", "");
        if (option->letter != 0) {
            printf("-%c, ", option->letter);
        }

        printf("--%s LIST: %s (%s)\n", option->name, option->help,
               option->defaults);
    }
}

void perf_print_usage(void)
{
    const perf_test_t *test;

    /* clang-format off */
    printf(
"Measure UCP transfers of GPU memory between processes.\n"
"\n"
"Usage: " PERF_PROGRAM " --check [--all-gpus]       is cuda_rc in use?\n"
"       " PERF_PROGRAM " --compare [OPTIONS]        cuda_ipc against cuda_rc\n"
"       " PERF_PROGRAM " --local -t TEST [OPTIONS]  both sides\n"
"       " PERF_PROGRAM " [-p PORT]                  server\n"
"       " PERF_PROGRAM " HOST -t TEST [OPTIONS]     client\n"
"\n"
"What to run (defaults in parentheses):\n"
"  -t, --test LIST       tests, separated by commas\n"
"  -s, --size LIST       sizes, as in 4096,64k,1MiB, and sweeps, as in 1:1g or\n"
"                        1:1g:4 (MIN:MAX[:FACTOR]); each is one run (%d)\n"
"  -n, --iterations N    timed iterations (as many as fill --duration)\n"
"      --duration TIME   length of a timed run without -n, as in 2s (%dms)\n"
"  -w, --warmup N        warm-up iterations (about 0.1 s of them)\n"
"  -O, --window N        outstanding messages (as listed with the test)\n"
"  -E, --wait MODE       poll, or sleep on the worker's descriptor (poll)\n"
"  -I, --wakeup          enable UCP's wake-up feature; -E sleep implies it\n"
"  -e, --peer-errors     create endpoints in peer error mode\n"
"  -m, --memory cuda     the only memory type\n"
"      --alloc LIST      in the tests that list it: plain, vmm, vmm-private,\n"
"                        pool, default-pool or managed memory (plain)\n"
"      --chunk SIZE      the physical chunks behind a vmm range (%d MiB)\n"
"      --verify          check the data, outside the timed run\n"
"      --compare         run over stock cuda_ipc and over cuda_rc, and print\n"
"                        the ratio; without -t, run a short default set\n"
"      --check           say whether cuda_rc would carry the data in this\n"
"                        environment, and if not, what to set\n"
"      --all-gpus        with --check: also check the data and compare with\n"
"                        cuda_ipc on every pair of GPUs, and print a report\n"
"      --repeat N        run N times and report the median run (1)\n"
"\n"
"Where to run:\n"
"  -l, --local           start the client and the server on this machine\n"
"  -p, --port PORT       the server's TCP port; 0 picks a free one (%d)\n"
"      --bind ADDRESS    the address that the server listens on (all)\n"
"  -6, --ipv6            use IPv6 for that connection\n"
"      --gpu ID[,ID]     the GPU of the client and of the server (0)\n"
"  -c, --cpu ID[,ID]     pin the client, and the server, to a CPU\n"
"      --timeout TIME    fail after so long without progress; 0: never (%ds;\n"
"                        %ds for the pairs of --all-gpus)\n"
"\n"
"Output:\n"
"      --json            print JSON, with cuda_rc's counters\n"
"  -v, --csv             print CSV\n"
"  -f, --final           print no progress on stderr\n"
"  -h, --help            print this help\n"
"      --version         print the version\n"
"\n"
"Tests, which run with every combination of the values in their lists:\n",
           PERF_DEFAULT_SIZE, PERF_DEFAULT_DURATION_MS, PERF_DEFAULT_CHUNK_MIB,
           PERF_DEFAULT_PORT, PERF_DEFAULT_TIMEOUT, PERF_DEFAULT_PAIR_TIMEOUT);
    /* clang-format on */

    for (test = perf_tests; test->name != NULL; ++test) {
        perf_print_test(test);
    }

    printf("  %-15s every test from both_ways on\n", PERF_ALL_PROGRAMS);
}
