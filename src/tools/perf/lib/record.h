/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_RECORD_H_
#define PERF_RECORD_H_

#include <stddef.h>
#include <stdint.h>

#define PERF_NAME_MAX 48
#define PERF_TEXT_MAX 256

typedef enum {
    PERF_FIELD_NUMBER,
    PERF_FIELD_BOOL,
    PERF_FIELD_TEXT,
    PERF_FIELD_TYPE_LAST
} perf_field_type_t;

/* Travels over the control socket as it is */
typedef struct {
    char group[PERF_NAME_MAX]; /* The JSON object that holds it, or "" */
    char name[PERF_NAME_MAX];
    char text[PERF_TEXT_MAX];
    double number;
    uint64_t type;
} perf_field_t;

/**
 * The result of one run, as named fields in the order they were added. JSON and
 * CSV print whatever is here, so a test adds fields without touching them.
 * All zeros is an empty record.
 */
typedef struct {
    perf_field_t *fields;
    size_t count;
} perf_record_t;

void perf_record_cleanup(perf_record_t *record);

void perf_record_add_number(perf_record_t *record, const char *name,
                            double value);

void perf_record_add_bool(perf_record_t *record, const char *name, int value);

void perf_record_add_text(perf_record_t *record, const char *name,
                          const char *text);

/* Add the fields of one group one after another */
void perf_record_add_to_group(perf_record_t *record, const char *group,
                              const char *name, double value);

/* Append fields that came from another process; 0 if they are malformed */
int perf_record_unpack(perf_record_t *record, const void *data, size_t length);

/* Look among the fields that are in no group; NULL if it is not there */
const perf_field_t *perf_record_find(const perf_record_t *record,
                                     const char *name);

/* NAN if there is no such field */
double perf_record_number(const perf_record_t *record, const char *name);

/* "" if there is no such field */
const char *perf_record_text(const perf_record_t *record, const char *name);

#endif
