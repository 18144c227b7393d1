/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "parse.h"
#include "util.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    uint64_t nsec;
} perf_time_units[] = {
        {"us", PERF_NSEC_PER_USEC},     {"ms", PERF_NSEC_PER_MSEC},
        {"s", PERF_NSEC_PER_SEC},       {"sec", PERF_NSEC_PER_SEC},
        {"m", 60 * PERF_NSEC_PER_SEC},  {"min", 60 * PERF_NSEC_PER_SEC},
        {"h", 3600 * PERF_NSEC_PER_SEC}};

/* Scanners move the cursor past what they have read */
typedef const char *(*perf_item_scanner_t)(const char **cursor, uint64_t max,
                                           perf_list_t *list);

static const char *perf_scan_number(const char **cursor, uint64_t min,
                                    uint64_t max, uint64_t *value_p)
{
    static _Thread_local char reason[64];
    char *end;

    if (**cursor == '-') {
        return "must not be negative";
    }

    if (!isdigit((unsigned char)**cursor)) {
        return "expected a whole number";
    }

    errno    = 0;
    *value_p = strtoull(*cursor, &end, 10);
    *cursor  = end;
    if ((errno == ERANGE) || (*value_p > max)) {
        snprintf(reason, sizeof(reason), "must be at most %" PRIu64, max);
        return reason;
    }

    if (*value_p < min) {
        snprintf(reason, sizeof(reason), "must be at least %" PRIu64, min);
        return reason;
    }

    return (*end == '.') ? "expected a whole number" : NULL;
}

static const char *perf_scan_count(const char **cursor, uint64_t min,
                                   uint64_t max, uint64_t *value_p)
{
    const char *error = perf_scan_number(cursor, min, max, value_p);

    return ((error == NULL) && isalpha((unsigned char)**cursor)) ?
                   "expected a whole number, without a unit" :
                   error;
}

static const char *perf_expected_size(uint64_t max)
{
    static _Thread_local char reason[64];
    char size[PERF_SIZE_TEXT_MAX];

    snprintf(reason, sizeof(reason), "must be at most %s",
             perf_format_size(max, size));
    return reason;
}

static const char *perf_scan_size(const char **cursor, uint64_t min,
                                  uint64_t max, uint64_t *size_p)
{
    static const char prefixes[] = "KMGT";
    unsigned shift               = 0;
    const char *error, *prefix;

    error = perf_scan_number(cursor, min, max, size_p);
    if (error != NULL) {
        return error;
    }

    prefix = memchr(prefixes, toupper((unsigned char)**cursor),
                    sizeof(prefixes) - 1);
    if (prefix != NULL) {
        shift = 10 * (prefix - prefixes + 1);
        *cursor += (tolower((unsigned char)(*cursor)[1]) == 'i') ? 2 : 1;
    }

    if (tolower((unsigned char)**cursor) == 'b') {
        ++*cursor;
    }

    if (isalnum((unsigned char)**cursor)) {
        return "unknown unit; use K, M, G or T";
    }

    if (*size_p > (max >> shift)) {
        return perf_expected_size(max);
    }

    *size_p <<= shift;
    return NULL;
}

static const char *perf_list_append(perf_list_t *list, uint64_t value)
{
    if (list->count == PERF_LIST_MAX) {
        return "too many values";
    }

    list->values[list->count++] = value;
    return NULL;
}

static const char *perf_scan_number_item(const char **cursor, uint64_t max,
                                         perf_list_t *list)
{
    uint64_t value;
    const char *error = perf_scan_count(cursor, 0, max, &value);

    return (error != NULL) ? error : perf_list_append(list, value);
}

static const char *perf_scan_bytes_item(const char **cursor, uint64_t max,
                                        perf_list_t *list)
{
    uint64_t value;
    const char *error = perf_scan_size(cursor, 0, max, &value);

    return (error != NULL) ? error : perf_list_append(list, value);
}

static const char *perf_scan_sweep_item(const char **cursor, uint64_t max,
                                        perf_list_t *list)
{
    uint64_t factor = 2;
    uint64_t size, last;
    const char *error;

    error = perf_scan_size(cursor, 1, max, &size);
    if (error != NULL) {
        return error;
    }

    last = size;
    if (**cursor == ':') {
        ++*cursor;
        error = perf_scan_size(cursor, 1, max, &last);
        if (error != NULL) {
            return error;
        }
    }

    if (**cursor == ':') {
        ++*cursor;
        if (perf_scan_count(cursor, 2, 1024, &factor) != NULL) {
            return "a sweep's factor is a whole number from 2 to 1024";
        }
    }

    if (last < size) {
        return "a sweep is MIN:MAX[:FACTOR], with the smaller size first";
    }

    /* MAX itself is always measured, even if the steps pass over it */
    for (; (size < last) && (error == NULL); size *= factor) {
        error = perf_list_append(list, size);
    }

    return perf_list_append(list, last);
}

static const char *perf_parse_list(const char *text, perf_item_scanner_t scan,
                                   uint64_t max, perf_list_t *list)
{
    static _Thread_local char reason[64];
    const char *error;

    list->count = 0;
    for (;; ++text) {
        error = scan(&text, max, list);
        if ((error != NULL) || (*text == '\0')) {
            return error;
        }

        if (*text != ',') {
            snprintf(reason, sizeof(reason),
                     "unexpected '%.8s' after a value; commas separate values",
                     text);
            return reason;
        }
    }
}

const char *perf_parse_number(const char *text, uint64_t min, uint64_t max,
                              uint64_t *value_p)
{
    const char *error = perf_scan_count(&text, min, max, value_p);

    if ((error == NULL) && (*text != '\0')) {
        return "expected a whole number";
    }

    return error;
}

const char *perf_parse_numbers(const char *text, uint64_t max,
                               perf_list_t *list)
{
    return perf_parse_list(text, perf_scan_number_item, max, list);
}

const char *perf_parse_bytes(const char *text, uint64_t max, perf_list_t *list)
{
    return perf_parse_list(text, perf_scan_bytes_item, max, list);
}

/* Returns 0 for an unknown name */
static uint64_t perf_time_unit_ns(const char *name, size_t length)
{
    size_t i;

    for (i = 0; i < ucs_static_array_size(perf_time_units); ++i) {
        if ((strlen(perf_time_units[i].name) == length) &&
            (strncasecmp(perf_time_units[i].name, name, length) == 0)) {
            return perf_time_units[i].nsec;
        }
    }

    return 0;
}

static const char *perf_expected_time(const char *rule, uint64_t count,
                                      uint64_t unit_ns)
{
    static _Thread_local char reason[64];
    size_t i = 0;

    while (perf_time_units[i].nsec != unit_ns) {
        ++i;
    }

    snprintf(reason, sizeof(reason), "must be %s %" PRIu64 "%s", rule, count,
             perf_time_units[i].name);
    return reason;
}

/* Reads up to the next comma */
static const char *perf_scan_duration(const char **cursor, uint64_t unit_ns,
                                      uint64_t min, uint64_t max,
                                      uint64_t *value_p)
{
    size_t digits = strspn(*cursor, "0123456789.");
    char *unit;
    double value  = strtod(*cursor, &unit);
    size_t length = strcspn(unit, ",");
    uint64_t typed_ns;

    /* strtod() alone would take signs, exponents and "inf" */
    if ((digits == 0) || (unit != *cursor + digits)) {
        return "expected a time, as in 2s or 500ms";
    }

    typed_ns = (length == 0) ? unit_ns : perf_time_unit_ns(unit, length);
    if (typed_ns == 0) {
        return "unknown unit; use us, ms, s, min or h";
    }

    value = value * typed_ns / unit_ns;
    if (value > max) {
        return perf_expected_time("at most", max, unit_ns);
    }

    if (fabs(value - round(value)) > value * 1e-12) {
        return perf_expected_time("a multiple of", 1, unit_ns);
    }

    *cursor  = unit + length;
    *value_p = llround(value);
    return (*value_p < min) ? perf_expected_time("at least", min, unit_ns) :
                              NULL;
}

const char *perf_parse_duration(const char *text, uint64_t unit_ns,
                                uint64_t min, uint64_t max, uint64_t *value_p)
{
    const char *error = perf_scan_duration(&text, unit_ns, min, max, value_p);

    return ((error == NULL) && (*text != '\0')) ? "expected one time" : error;
}

const char *perf_parse_durations(const char *text, uint64_t unit_ns,
                                 uint64_t min, uint64_t max, perf_list_t *list)
{
    uint64_t value = 0;
    const char *error;

    list->count = 0;
    do {
        error = perf_scan_duration(&text, unit_ns, min, max, &value);
        if (error == NULL) {
            error = perf_list_append(list, value);
        }
    } while ((error == NULL) && (*text++ == ','));

    return error;
}

static const char *perf_expected_words(const char *const *words, uint64_t max)
{
    static _Thread_local char reason[128];
    size_t used = 0;
    uint64_t i;

    for (i = 0; (i <= max) && (used < sizeof(reason)); ++i) {
        used += snprintf(reason + used, sizeof(reason) - used, "%s%s",
                         (i == 0) ? "expected " : ((i == max) ? " or " : ", "),
                         words[i]);
    }

    return reason;
}

const char *perf_parse_words(const char *text, const char *const *words,
                             uint64_t max, perf_list_t *list)
{
    const char *error;
    size_t length;
    uint64_t i;

    list->count = 0;
    do {
        length = strcspn(text, ",");
        for (i = 0; (strlen(words[i]) != length) ||
                    (strncmp(words[i], text, length) != 0);
             ++i) {
            if (i == max) {
                return perf_expected_words(words, max);
            }
        }

        error = perf_list_append(list, i);
        text += length;
    } while ((error == NULL) && (*text++ == ','));

    return error;
}

const char *perf_parse_size(const char *text, uint64_t *size_p)
{
    const char *error = perf_scan_size(&text, 1, PERF_MAX_SIZE, size_p);

    return ((error == NULL) && (*text != '\0')) ? "expected one size" : error;
}

const char *perf_parse_sizes(const char *text, perf_list_t *list)
{
    return perf_parse_list(text, perf_scan_sweep_item, PERF_MAX_SIZE, list);
}

const char *perf_format_size(uint64_t size, char text[PERF_SIZE_TEXT_MAX])
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    unsigned unit                    = 0;

    while ((size != 0) && ((size % 1024) == 0) && (unit < 4)) {
        size /= 1024;
        ++unit;
    }

    snprintf(text, PERF_SIZE_TEXT_MAX, "%" PRIu64 " %s", size, units[unit]);
    return text;
}
