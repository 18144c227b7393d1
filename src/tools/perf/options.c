/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "options.h"
#include "plan.h"
#include "wire.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define PERF_MAX_REPEAT  1000
#define PERF_MAX_TIMEOUT 86400

/* Options of ucx_perftest that have no meaning here */
#define PERF_FOREIGN_LETTERS "ABCDFGKLMNPRSUWXYabdgioqrxyz"

enum {
    PERF_OPT_VERIFY = UCHAR_MAX + 1,
    PERF_OPT_COMPARE,
    PERF_OPT_CHECK,
    PERF_OPT_ALL_GPUS,
    PERF_OPT_REPEAT,
    PERF_OPT_DURATION,
    PERF_OPT_CHUNK,
    PERF_OPT_GPU,
    PERF_OPT_BIND,
    PERF_OPT_TIMEOUT,
    PERF_OPT_JSON,
    PERF_OPT_VERSION,
    PERF_OPT_RANK_FD,
    PERF_OPT_FIRST_OF_TESTS
};

/* clang-format off */
static const struct option perf_common_options[] = {
    {"test",              required_argument, NULL, 't'},
    {"size",              required_argument, NULL, 's'},
    {"iterations",        required_argument, NULL, 'n'},
    {"warmup",            required_argument, NULL, 'w'},
    {"window",            required_argument, NULL, 'O'},
    {"duration",          required_argument, NULL, PERF_OPT_DURATION},
    {"wait",              required_argument, NULL, 'E'},
    {"wakeup",            no_argument,       NULL, 'I'},
    {"peer-errors",       no_argument,       NULL, 'e'},
    {"memory",            required_argument, NULL, 'm'},
    {"chunk",             required_argument, NULL, PERF_OPT_CHUNK},
    {"verify",            no_argument,       NULL, PERF_OPT_VERIFY},
    {"compare",           no_argument,       NULL, PERF_OPT_COMPARE},
    {"check",             no_argument,       NULL, PERF_OPT_CHECK},
    {"all-gpus",          no_argument,       NULL, PERF_OPT_ALL_GPUS},
    {"repeat",            required_argument, NULL, PERF_OPT_REPEAT},
    {"local",             no_argument,       NULL, 'l'},
    {"port",              required_argument, NULL, 'p'},
    {"bind",              required_argument, NULL, PERF_OPT_BIND},
    {"ipv6",              no_argument,       NULL, '6'},
    {"gpu",               required_argument, NULL, PERF_OPT_GPU},
    {"cpu",               required_argument, NULL, 'c'},
    {"timeout",           required_argument, NULL, PERF_OPT_TIMEOUT},
    {"json",              no_argument,       NULL, PERF_OPT_JSON},
    {"csv",               no_argument,       NULL, 'v'},
    {"final",             no_argument,       NULL, 'f'},
    {"help",              no_argument,       NULL, 'h'},
    {"version",           no_argument,       NULL, PERF_OPT_VERSION},
    {PERF_OPTION_RANK_FD, required_argument, NULL, PERF_OPT_RANK_FD}
};
/* clang-format on */

typedef struct {
    perf_options_t *options;
    struct option table[PERF_MAX_OPTIONS + 1];
    const perf_test_option_t *of_test[PERF_MAX_OPTIONS]; /* Or NULL */
    char letters[(2 * PERF_MAX_OPTIONS) + 2];
    unsigned count;

    const struct option *current;
    perf_plan_t plan;
    int local;
    const char *not_for_check; /* An option that --check would ignore */
} perf_parser_t;

static void perf_parser_add(perf_parser_t *parser, const struct option *option)
{
    char *letter = strchr(parser->letters, '\0');

    parser->table[parser->count++] = *option;
    if (option->val <= UCHAR_MAX) {
        letter[0] = option->val;
        letter[1] = (option->has_arg == required_argument) ? ':' : '\0';
    }
}

static void perf_parser_add_of_test(perf_parser_t *parser,
                                    const perf_test_option_t *option)
{
    struct option entry = {option->name, required_argument, NULL,
                           option->letter};
    unsigned i;

    for (i = 0; i < parser->count; ++i) {
        if (parser->of_test[i] == option) {
            return;
        }
    }

    if (entry.val == 0) {
        entry.val = PERF_OPT_FIRST_OF_TESTS + i;
    }

    perf_parser_add(parser, &entry);
    parser->of_test[i] = option;
}

static void perf_parser_build_table(perf_parser_t *parser)
{
    const perf_test_t *test;
    unsigned i;

    /* Has getopt tell a missing value from an unknown option, and keep quiet */
    parser->letters[0] = ':';
    for (i = 0; i < ucs_static_array_size(perf_common_options); ++i) {
        perf_parser_add(parser, &perf_common_options[i]);
    }

    for (test = perf_tests; test->name != NULL; ++test) {
        for (i = 0; i < PERF_MAX_TEST_OPTIONS; ++i) {
            if (test->options[i] != NULL) {
                perf_parser_add_of_test(parser, test->options[i]);
            }
        }
    }
}

static void perf_parser_check(const perf_parser_t *parser, const char *error)
{
    const struct option *option = parser->current;

    if (error == NULL) {
        return;
    }

    if (option->val <= UCHAR_MAX) {
        PERF_USAGE_ERROR("-%c (--%s) '%s': %s", option->val, option->name,
                         optarg, error);
    }

    PERF_USAGE_ERROR("--%s '%s': %s", option->name, optarg, error);
}

static uint64_t perf_parser_number(const perf_parser_t *parser, uint64_t min,
                                   uint64_t max)
{
    uint64_t value = 0;

    perf_parser_check(parser, perf_parse_number(optarg, min, max, &value));
    return value;
}

static uint64_t perf_parser_duration(const perf_parser_t *parser,
                                     uint64_t unit_ns, uint64_t min,
                                     uint64_t max)
{
    uint64_t value = 0;

    perf_parser_check(parser,
                      perf_parse_duration(optarg, unit_ns, min, max, &value));
    return value;
}

static void perf_parser_set_format(perf_options_t *options,
                                   perf_format_t format)
{
    if ((options->format != PERF_FORMAT_TABLE) && (options->format != format)) {
        PERF_USAGE_ERROR("--json and --csv exclude each other");
    }

    options->format = format;
}

static int perf_parser_suits_check(int key)
{
    return (key == PERF_OPT_CHECK) || (key == PERF_OPT_ALL_GPUS) ||
           (key == PERF_OPT_GPU) || (key == PERF_OPT_TIMEOUT) ||
           ((key <= UCHAR_MAX) && (strchr("EIecl", key) != NULL));
}

static void perf_parser_apply(perf_parser_t *parser, unsigned index)
{
    const perf_test_option_t *of_test = parser->of_test[index];
    perf_options_t *options           = parser->options;
    perf_case_t *common               = &parser->plan.common;

    parser->current = &parser->table[index];
    if (!perf_parser_suits_check(parser->current->val)) {
        parser->not_for_check = parser->current->name;
    }

    switch (parser->current->val) {
    case 't':
        parser->plan.tests = optarg;
        break;
    case 's':
        perf_parser_check(parser,
                          perf_parse_sizes(optarg, &parser->plan.sizes));
        break;
    case 'n':
        common->iterations = perf_parser_number(parser, 1, PERF_MAX_ITERATIONS);
        break;
    case 'w':
        common->warmup = perf_parser_number(parser, 0, PERF_MAX_ITERATIONS);
        break;
    case 'O':
        common->window = perf_parser_number(parser, 1, PERF_MAX_WINDOW);
        break;
    case PERF_OPT_DURATION:
        common->duration_ms = perf_parser_duration(parser, PERF_NSEC_PER_MSEC,
                                                   1, PERF_MAX_DURATION_MS);
        break;
    case 'E':
        if (strcmp(optarg, "sleep") == 0) {
            options->flags |= PERF_FLAG_SLEEP | PERF_FLAG_WAKEUP;
        } else if (strcmp(optarg, "poll") == 0) {
            options->flags &= ~(uint64_t)PERF_FLAG_SLEEP;
        } else {
            perf_parser_check(parser, "expected poll or sleep");
        }
        break;
    case 'I':
        options->flags |= PERF_FLAG_WAKEUP;
        break;
    case 'e':
        options->flags |= PERF_FLAG_PEER_ERRORS;
        break;
    case 'm':
        if ((strcmp(optarg, "cuda") != 0) &&
            (strcmp(optarg, "cuda,cuda") != 0)) {
            perf_parser_check(parser, "only cuda memory is measured");
        }
        break;
    case PERF_OPT_CHUNK:
        perf_parser_check(parser, perf_parse_size(optarg, &common->chunk));
        break;
    case PERF_OPT_VERIFY:
        options->flags |= PERF_FLAG_VERIFY;
        break;
    case PERF_OPT_COMPARE:
        options->compare = 1;
        break;
    case PERF_OPT_CHECK:
        options->check = 1;
        break;
    case PERF_OPT_ALL_GPUS:
        options->all_gpus = 1;
        break;
    case PERF_OPT_REPEAT:
        options->repeat = perf_parser_number(parser, 1, PERF_MAX_REPEAT);
        break;
    case 'l':
        parser->local = 1;
        break;
    case 'p':
        options->port = perf_parser_number(parser, 0, UINT16_MAX);
        break;
    case PERF_OPT_BIND:
        options->bind_address = optarg;
        break;
    case '6':
        options->family = AF_INET6;
        break;
    case PERF_OPT_GPU:
        perf_parser_check(parser, perf_parse_numbers(optarg, PERF_MAX_GPU,
                                                     &options->gpus));
        break;
    case 'c':
        perf_parser_check(parser, perf_parse_numbers(optarg, CPU_SETSIZE - 1,
                                                     &options->cpus));
        break;
    case PERF_OPT_TIMEOUT:
        options->timeout = perf_parser_duration(parser, PERF_NSEC_PER_SEC, 0,
                                                PERF_MAX_TIMEOUT);
        options->pair_timeout = options->timeout;
        break;
    case PERF_OPT_JSON:
        perf_parser_set_format(options, PERF_FORMAT_JSON);
        break;
    case 'v':
        perf_parser_set_format(options, PERF_FORMAT_CSV);
        break;
    case 'f':
        options->final_only = 1;
        break;
    case 'h':
        perf_print_usage();
        exit(EXIT_SUCCESS);
    case PERF_OPT_VERSION:
        puts(PERF_PROGRAM " (" PACKAGE_NAME ") " PACKAGE_VERSION);
        exit(EXIT_SUCCESS);
    case PERF_OPT_RANK_FD:
        options->role    = PERF_ROLE_CHILD;
        options->rank_fd = perf_parser_number(parser, 0, INT_MAX);
        break;
    default:
        parser->plan.settings[index].option = of_test;
        perf_parser_check(
                parser,
                perf_plan_parse_values(of_test, optarg,
                                       &parser->plan.settings[index].values));
        break;
    }
}

static void perf_parser_refuse(const perf_parser_t *parser, int key,
                               const char *word)
{
    if (key == ':') {
        PERF_USAGE_ERROR("%s needs a value", word);
    }

    if (optopt == 0) {
        PERF_USAGE_ERROR("unknown or ambiguous option %s; see --help", word);
    }

    if ((optopt > UCHAR_MAX) ||
        (isalnum(optopt) && (strchr(parser->letters, optopt) != NULL))) {
        PERF_USAGE_ERROR("%s: this option takes no value", word);
    }

    if (strchr(PERF_FOREIGN_LETTERS, optopt) != NULL) {
        PERF_USAGE_ERROR("ucx_perftest's option -%c is not supported; see %s",
                         optopt, (optopt == 'a') ? "--gpu" : "--help");
    }

    PERF_USAGE_ERROR("unknown option -%c; see --help", optopt);
}

static void perf_parser_plan_check(perf_parser_t *parser)
{
    perf_options_t *options = parser->options;
    perf_plan_t *plan       = &parser->plan;

    if (parser->not_for_check != NULL) {
        PERF_USAGE_ERROR("--check does not take --%s", parser->not_for_check);
    }

    if (options->host != NULL) {
        PERF_USAGE_ERROR(
                "--check starts both sides, so it takes no host ('%s')",
                options->host);
    }

    if (options->all_gpus && (options->gpus.count > 0)) {
        PERF_USAGE_ERROR("--all-gpus and --gpu exclude each other; choose the "
                         "GPUs with CUDA_VISIBLE_DEVICES");
    }

    /* Large enough that UCP has no reason to go through the host */
    plan->sizes             = (perf_list_t){1, {1 << 20}};
    plan->tests             = "tag_bw,ucp_put_bw,ucp_get";
    plan->common.iterations = 2;
    plan->common.warmup     = 1;
    plan->common.window     = 1;
    options->flags |= PERF_FLAG_VERIFY;
    options->final_only = 1;
    perf_plan_make_cases(plan, options);
}

static void perf_parser_choose_role(perf_parser_t *parser)
{
    perf_options_t *options = parser->options;
    int local               = parser->local || options->compare;

    if (local && (options->host != NULL)) {
        PERF_USAGE_ERROR("%s starts both sides, so it takes no host ('%s')",
                         options->compare ? "--compare" : "--local",
                         options->host);
    }

    if (local || (options->host != NULL)) {
        if (options->bind_address != NULL) {
            PERF_USAGE_ERROR("--bind is for a server only");
        }

        perf_plan_make_cases(&parser->plan, options);
        return;
    }

    /* A server ignores the test, but a mistyped one should not sit waiting */
    options->role = PERF_ROLE_SERVER;
    if (parser->plan.tests != NULL) {
        perf_plan_make_cases(&parser->plan, options);
    }
}

void perf_options_parse(int argc, char **argv, perf_options_t *options)
{
    perf_parser_t parser = {
            .options     = options,
            .plan.common = {.iterations  = PERF_AUTO,
                            .warmup      = PERF_AUTO,
                            .window      = PERF_AUTO,
                            .chunk       = PERF_AUTO,
                            .duration_ms = PERF_DEFAULT_DURATION_MS}};
    unsigned index;
    int key;

    *options = (perf_options_t){.port         = PERF_DEFAULT_PORT,
                                .family       = AF_INET,
                                .timeout      = PERF_DEFAULT_TIMEOUT,
                                .pair_timeout = PERF_DEFAULT_PAIR_TIMEOUT,
                                .repeat       = 1};
    perf_parser_build_table(&parser);

    while ((key = getopt_long(argc, argv, parser.letters, parser.table,
                              NULL)) != -1) {
        for (index = 0; parser.table[index].val != key; ++index) {
            if (index == parser.count) {
                perf_parser_refuse(&parser, key, argv[optind - 1]);
            }
        }

        perf_parser_apply(&parser, index);
    }

    if (optind + 1 < argc) {
        PERF_USAGE_ERROR("unexpected argument '%s'", argv[optind + 1]);
    }

    options->host = argv[optind];
    if (options->check) {
        perf_parser_plan_check(&parser);
    } else if (options->all_gpus) {
        PERF_USAGE_ERROR("--all-gpus needs --check");
    } else if (options->role != PERF_ROLE_CHILD) {
        perf_parser_choose_role(&parser);
    }
}
