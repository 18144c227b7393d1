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

/*
 * Each parser returns NULL, or else what is wrong with the text. They do not
 * use ucs_str_to_memunits(), which takes "-1" and "4kbx" and wraps around.
 */

const char *perf_parse_number(const char *text, uint64_t min, uint64_t max,
                              uint64_t *value_p);

/* Numbers from 0 to max, separated by commas */
const char *perf_parse_numbers(const char *text, uint64_t max,
                               perf_list_t *list);

/* The same, with the units of a size */
const char *perf_parse_bytes(const char *text, uint64_t max, perf_list_t *list);

/**
 * A time such as 2s, 1.5s or 500ms. The result, its bounds and a bare number
 * are in units of unit_ns, which is a microsecond, a millisecond or a second.
 */
const char *perf_parse_duration(const char *text, uint64_t unit_ns,
                                uint64_t min, uint64_t max, uint64_t *value_p);

/* The same, separated by commas */
const char *perf_parse_durations(const char *text, uint64_t unit_ns,
                                 uint64_t min, uint64_t max, perf_list_t *list);

/* Words, separated by commas; each value is the word's index, up to max */
const char *perf_parse_words(const char *text, const char *const *words,
                             uint64_t max, perf_list_t *list);

const char *perf_parse_size(const char *text, uint64_t *size_p);

/* Sizes and MIN:MAX[:FACTOR] sweeps, separated by commas */
const char *perf_parse_sizes(const char *text, perf_list_t *list);

/* Write a size, exactly, in the largest unit that divides it */
const char *perf_format_size(uint64_t size, char text[PERF_SIZE_TEXT_MAX]);

#endif
