/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_PARSE_H_
#define PERF_PARSE_H_

#include <stddef.h>
#include <stdint.h>

#define PERF_MAX_SIZE      (UINT64_C(1) << 40)
#define PERF_LIST_MAX      256
#define PERF_SIZE_TEXT_MAX 24

typedef struct {
    unsigned count;
    uint64_t values[PERF_LIST_MAX];
} perf_list_t;

typedef enum {
    PERF_VALUE_COUNT,
    PERF_VALUE_BYTES,
    PERF_VALUE_SWEEP, /* Bytes, or MIN:MAX[:FACTOR] of them */
    PERF_VALUE_USEC, /* A time; its bounds and a bare number are in this unit */
    PERF_VALUE_MSEC,
    PERF_VALUE_SEC,
    PERF_VALUE_TEXT,
    PERF_VALUE_NONE
} perf_value_type_t;

/* The one description of an option, for the parser, --help and the results */
typedef struct {
    const char *name;
    char letter;       /* Or 0 */
    const char *field; /* In the results, if it is a test's option */
    const char *help;
    perf_value_type_t type;
    int is_single; /* Else it takes a list, with commas */
    uint64_t min;
    uint64_t max;
    const char *const *words; /* Names of the values 0 to max; or NULL */
    const char *defaults;     /* As they would be typed; or NULL */
} perf_option_t;

/* Returns NULL, or else what is wrong with the text. No text is no value. */
const char *perf_parse(const perf_option_t *option, const char *text,
                       perf_list_t *list);

/* "A, B or C" */
const char *perf_format_words(const perf_option_t *option);

/* Write a size, exactly, in the largest unit that divides it */
const char *perf_format_size(uint64_t size, char text[PERF_SIZE_TEXT_MAX]);

#endif
