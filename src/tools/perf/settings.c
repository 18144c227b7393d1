/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "settings.h"
#include "registry.h"

#include <tools/perf/lib/wire.h>

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

/* Options of ucx_perftest that have no meaning here */
#define PERF_FOREIGN_LETTERS "ABCDFGKLMNPRSUWXYabdgioqrxyz"

static const char *const perf_wait_words[]   = {"poll", "sleep"};
static const char *const perf_memory_words[] = {"cuda"};

/* clang-format off */
const perf_option_t perf_common_options[PERF_OPT_LAST] = {
    [PERF_OPT_TEST] = {.name = "test", .letter = 't',
      .type = PERF_VALUE_TEXT, .help = "tests, as listed below"},
    [PERF_OPT_SIZE] = {.name = "size", .letter = 's',
      .type = PERF_VALUE_SWEEP, .max = PERF_MAX_SIZE,
      .help = "bytes in a message"},
    [PERF_OPT_ITERATIONS] = {.name = "iterations", .letter = 'n',
      .is_single = 1, .min = 1, .max = PERF_MAX_ITERATIONS,
      .help = "timed iterations, else as listed or by --duration"},
    [PERF_OPT_DURATION] = {.name = "duration", .type = PERF_VALUE_MSEC,
      .is_single = 1, .min = 1, .max = PERF_MAX_DURATION_MS,
      .defaults = "500ms", .help = "length of a timed run without -n"},
    [PERF_OPT_WARMUP] = {.name = "warmup", .letter = 'w', .is_single = 1,
      .max = PERF_MAX_ITERATIONS,
      .help = "warm-up iterations, else as listed or about 0.1 s"},
    [PERF_OPT_WINDOW] = {.name = "window", .letter = 'O', .is_single = 1,
      .min = 1, .max = PERF_MAX_WINDOW,
      .help = "outstanding messages, with a buffer each"},
    [PERF_OPT_WAIT] = {.name = "wait", .letter = 'E', .is_single = 1,
      .words = perf_wait_words, .max = 1, .defaults = "poll"},
    [PERF_OPT_WAKEUP] = {.name = "wakeup", .letter = 'I',
      .type = PERF_VALUE_NONE,
      .help = "enable UCP's wake-up feature, as -E sleep does"},
    [PERF_OPT_PEER_ERRORS] = {.name = "peer-errors", .letter = 'e',
      .type = PERF_VALUE_NONE, .help = "create endpoints in peer error mode"},
    [PERF_OPT_MEMORY] = {.name = "memory", .letter = 'm',
      .words = perf_memory_words, .help = "cuda, the only memory type"},
    [PERF_OPT_CHUNK] = {.name = "chunk", .type = PERF_VALUE_BYTES,
      .is_single = 1, .min = 1, .max = PERF_MAX_SIZE, .defaults = "20m",
      .help = "chunks of vmm memory, as in PyTorch"},
    [PERF_OPT_VERIFY] = {.name = "verify", .type = PERF_VALUE_NONE,
      .help = "check the data, outside the timed run"},
    [PERF_OPT_COMPARE] = {.name = "compare", .type = PERF_VALUE_NONE,
      .help = "run over stock cuda_ipc and over cuda_rc"},
    [PERF_OPT_CHECK] = {.name = "check", .type = PERF_VALUE_NONE,
      .help = "say whether cuda_rc would carry the data"},
    [PERF_OPT_ALL_GPUS] = {.name = "all-gpus", .type = PERF_VALUE_NONE,
      .help = "with --check: also try every pair of GPUs"},
    [PERF_OPT_REPEAT] = {.name = "repeat", .is_single = 1, .min = 1,
      .max = 1000, .defaults = "1",
      .help = "runs, of which the median is reported"},
    [PERF_OPT_LOCAL] = {.name = "local", .letter = 'l',
      .type = PERF_VALUE_NONE, .help = "start both sides on this machine"},
    [PERF_OPT_PORT] = {.name = "port", .letter = 'p', .is_single = 1,
      .max = UINT16_MAX, .defaults = "13337",
      .help = "the server's port; 0 picks a free one"},
    [PERF_OPT_BIND] = {.name = "bind", .type = PERF_VALUE_TEXT,
      .is_single = 1, .help = "the address that a server listens on, else all"},
    [PERF_OPT_IPV6] = {.name = "ipv6", .letter = '6',
      .type = PERF_VALUE_NONE, .help = "use IPv6 for that port"},
    [PERF_OPT_GPU] = {.name = "gpu", .max = PERF_MAX_GPU,
      .help = "the GPU of CLIENT[,SERVER], else 0"},
    [PERF_OPT_CPU] = {.name = "cpu", .letter = 'c', .max = CPU_SETSIZE - 1,
      .help = "the CPU of CLIENT[,SERVER]"},
    [PERF_OPT_TIMEOUT] = {.name = "timeout", .type = PERF_VALUE_SEC,
      .is_single = 1, .max = 86400, .defaults = "120s",
      .help = "fail after so long without progress; 0: never"},
    [PERF_OPT_JSON] = {.name = "json", .type = PERF_VALUE_NONE,
      .help = "print JSON"},
    [PERF_OPT_CSV] = {.name = "csv", .letter = 'v', .type = PERF_VALUE_NONE,
      .help = "print CSV"},
    [PERF_OPT_FINAL] = {.name = "final", .letter = 'f',
      .type = PERF_VALUE_NONE, .help = "print no progress"},
    [PERF_OPT_HELP] = {.name = "help", .letter = 'h',
      .type = PERF_VALUE_NONE, .help = "print this help"},
    [PERF_OPT_VERSION] = {.name = "version", .type = PERF_VALUE_NONE,
      .help = "print the version"},
    [PERF_OPT_RANK_FD] = {.name = PERF_OPTION_RANK_FD, .is_single = 1,
      .max = INT_MAX}};
/* clang-format on */

perf_setting_t *perf_settings_find(perf_setting_t *settings,
                                   const perf_option_t *option)
{
    while ((settings->option != NULL) && (settings->option != option)) {
        ++settings;
    }

    return settings;
}

static void perf_settings_set(perf_setting_t *setting, const char *text)
{
    const perf_option_t *option = setting->option;
    const char *error           = perf_parse(option, text, &setting->list);

    if ((error != NULL) && (option->letter != 0)) {
        PERF_USAGE_ERROR("-%c (--%s) '%s': %s", option->letter, option->name,
                         text, error);
    } else if (error != NULL) {
        PERF_USAGE_ERROR("--%s '%s': %s", option->name, text, error);
    }

    setting->text = text;
}

static void __attribute__((noreturn))
perf_settings_refuse(const char *letters, int key, const char *word)
{
    if (key == ':') {
        PERF_USAGE_ERROR("%s needs a value", word);
    }

    if (optopt == 0) {
        PERF_USAGE_ERROR("unknown or ambiguous option %s; see --help", word);
    }

    if ((optopt > UCHAR_MAX) ||
        (isalnum(optopt) && (strchr(letters, optopt) != NULL))) {
        PERF_USAGE_ERROR("%s: this option takes no value", word);
    }

    if (strchr(PERF_FOREIGN_LETTERS, optopt) != NULL) {
        PERF_USAGE_ERROR("ucx_perftest's option -%c is not supported; see %s",
                         optopt, (optopt == 'a') ? "--gpu" : "--help");
    }

    PERF_USAGE_ERROR("unknown option -%c; see --help", optopt);
}

static void perf_settings_list_options(perf_setting_t *settings)
{
    const perf_option_t *const *option;

    for (size_t i = 0; i < PERF_OPT_LAST; ++i) {
        settings[i].option = &perf_common_options[i];
    }

    for (size_t i = 0; perf_tests[i] != NULL; ++i) {
        for (option = perf_tests[i]->options; *option != NULL; ++option) {
            perf_settings_find(settings, *option)->option = *option;
        }
    }
}

const char *perf_settings_read(int argc, char **argv,
                               perf_setting_t settings[PERF_MAX_OPTIONS])
{
    /* The colon has getopt keep quiet, and tell of a missing value */
    char letters[2 * PERF_MAX_OPTIONS]    = ":";
    struct option table[PERF_MAX_OPTIONS] = {{0}};
    const perf_option_t *option;
    int key, i;

    perf_settings_list_options(settings);
    for (i = 0; (option = settings[i].option) != NULL; ++i) {
        perf_settings_set(&settings[i], option->defaults);
        table[i] = (struct option){.name    = option->name,
                                   .has_arg = (option->type != PERF_VALUE_NONE),
                                   .val     = (option->letter != 0) ?
                                                      option->letter :
                                                      (UCHAR_MAX + 1 + i)};
        if (option->letter != 0) {
            sprintf(strchr(letters, '\0'), "%c%s", option->letter,
                    table[i].has_arg ? ":" : "");
        }
    }

    while ((key = getopt_long(argc, argv, letters, table, NULL)) != -1) {
        i = 0;
        while ((settings[i].option != NULL) && (table[i].val != key)) {
            ++i;
        }

        if (settings[i].option == NULL) {
            perf_settings_refuse(letters, key, argv[optind - 1]);
        }

        perf_settings_set(&settings[i], optarg);
        settings[i].is_given = 1;
    }

    if (optind + 1 < argc) {
        PERF_USAGE_ERROR("unexpected argument '%s'", argv[optind + 1]);
    }

    return argv[optind];
}
