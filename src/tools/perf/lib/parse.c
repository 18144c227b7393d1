/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Each scanner moves the cursor past what it has read, and returns an error */

#include "parse.h"
#include "util.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* The first three are in the order of perf_value_type_t */
static const struct {
    const char *name;
    uint64_t nsec;
} perf_time_units[] = {
        {"us", PERF_NSEC_PER_USEC},     {"ms", PERF_NSEC_PER_MSEC},
        {"s", PERF_NSEC_PER_SEC},       {"sec", PERF_NSEC_PER_SEC},
        {"m", 60 * PERF_NSEC_PER_SEC},  {"min", 60 * PERF_NSEC_PER_SEC},
        {"h", 3600 * PERF_NSEC_PER_SEC}};

static const char *__attribute__((format(printf, 1, 2)))
perf_reason(const char *format, ...)
{
    static char reason[256];
    va_list ap;

    va_start(ap, format);
    vsnprintf(reason, sizeof(reason), format, ap);
    va_end(ap);
    return reason;
}

static const char *perf_scan_number(const char **cursor, uint64_t min,
                                    uint64_t max, uint64_t *value_p)
{
    char *end;

    if (!isdigit((unsigned char)**cursor)) {
        return (**cursor == '-') ? "must not be negative" :
                                   "expected a whole number";
    }

    /* An overflow gives a value above every bound */
    *value_p = strtoull(*cursor, &end, 10);
    *cursor  = end;
    if (*value_p > max) {
        return perf_reason("must be at most %" PRIu64, max);
    } else if (*value_p < min) {
        return perf_reason("must be at least %" PRIu64, min);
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

/* Not by ucs_str_to_memunits(), which takes "-1" and "4kbx" and wraps around */
static const char *perf_scan_size(const char **cursor, uint64_t min,
                                  uint64_t max, uint64_t *size_p)
{
    static const char prefixes[] = "KMGT";
    unsigned shift               = 0;
    char text[PERF_SIZE_TEXT_MAX];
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
        return perf_reason("must be at most %s", perf_format_size(max, text));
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

/* Lists all its steps but the last, which is the value */
static const char *perf_scan_sweep(const char **cursor, uint64_t max,
                                   perf_list_t *list, uint64_t *last_p)
{
    uint64_t size = 0, factor = 2;
    const char *error = perf_scan_size(cursor, 1, max, &size);

    *last_p = size;
    if ((error == NULL) && (**cursor == ':')) {
        ++*cursor;
        error = perf_scan_size(cursor, 1, max, last_p);
    }

    if ((error == NULL) && (**cursor == ':')) {
        ++*cursor;
        if (perf_scan_count(cursor, 2, 1024, &factor) != NULL) {
            return "a sweep's factor is a whole number from 2 to 1024";
        }
    }

    if ((error == NULL) && (*last_p < size)) {
        return "a sweep is MIN:MAX[:FACTOR], with the smaller size first";
    }

    for (; (error == NULL) && (size < *last_p); size *= factor) {
        error = perf_list_append(list, size);
    }

    return error;
}

/* Returns 0 for an unknown name */
static uint64_t perf_time_unit_ns(const char *name, size_t length)
{
    for (size_t i = 0; i < ucs_static_array_size(perf_time_units); ++i) {
        if ((strlen(perf_time_units[i].name) == length) &&
            (strncasecmp(perf_time_units[i].name, name, length) == 0)) {
            return perf_time_units[i].nsec;
        }
    }

    return 0;
}

static const char *perf_scan_time(const char **cursor,
                                  const perf_option_t *option,
                                  uint64_t *value_p)
{
    const char *own = perf_time_units[option->type - PERF_VALUE_USEC].name;
    uint64_t own_ns = perf_time_units[option->type - PERF_VALUE_USEC].nsec;
    size_t digits   = strspn(*cursor, "0123456789.");
    char *unit;
    double value      = strtod(*cursor, &unit);
    size_t length     = strcspn(unit, ",");
    uint64_t typed_ns = (length == 0) ? own_ns :
                                        perf_time_unit_ns(unit, length);

    /* strtod() alone would take signs, exponents and "inf" */
    if ((digits == 0) || (unit != *cursor + digits)) {
        return "expected a time, as in 2s or 500ms";
    } else if (typed_ns == 0) {
        return "unknown unit; use us, ms, s, min or h";
    }

    value = value * typed_ns / own_ns;
    if (value > option->max) {
        return perf_reason("must be at most %" PRIu64 "%s", option->max, own);
    } else if (fabs(value - round(value)) > value * 1e-12) {
        return perf_reason("must be a multiple of 1%s", own);
    } else if (round(value) < option->min) {
        return perf_reason("must be at least %" PRIu64 "%s", option->min, own);
    }

    *cursor  = unit + length;
    *value_p = llround(value);
    return NULL;
}

static const char *perf_scan_word(const char **cursor,
                                  const perf_option_t *option,
                                  uint64_t *value_p)
{
    size_t length = strcspn(*cursor, ",");

    for (*value_p = 0; *value_p <= option->max; ++*value_p) {
        if ((strlen(option->words[*value_p]) == length) &&
            (strncmp(option->words[*value_p], *cursor, length) == 0)) {
            *cursor += length;
            return NULL;
        }
    }

    return perf_reason("expected %s", perf_format_words(option));
}

static const char *perf_scan_item(const char **cursor,
                                  const perf_option_t *option,
                                  perf_list_t *list)
{
    uint64_t value = 0;
    const char *error;

    if (option->words != NULL) {
        error = perf_scan_word(cursor, option, &value);
    } else if (option->type == PERF_VALUE_COUNT) {
        error = perf_scan_count(cursor, option->min, option->max, &value);
    } else if (option->type == PERF_VALUE_BYTES) {
        error = perf_scan_size(cursor, option->min, option->max, &value);
    } else if (option->type == PERF_VALUE_SWEEP) {
        error = perf_scan_sweep(cursor, option->max, list, &value);
    } else {
        error = perf_scan_time(cursor, option, &value);
    }

    return (error != NULL) ? error : perf_list_append(list, value);
}

const char *perf_parse(const perf_option_t *option, const char *text,
                       perf_list_t *list)
{
    const char *error;

    for (list->count = 0; (text != NULL) && (option->type < PERF_VALUE_TEXT);
         ++text) {
        error = perf_scan_item(&text, option, list);
        if ((error != NULL) || (*text == '\0')) {
            return error;
        } else if (option->is_single) {
            return "expected one value";
        } else if (*text != ',') {
            return perf_reason(
                    "unexpected '%.8s' after a value; commas separate values",
                    text);
        }
    }

    return NULL;
}

const char *perf_format_words(const perf_option_t *option)
{
    static char text[128];
    size_t used = 0;

    for (uint64_t i = 0; (i <= option->max) && (used < sizeof(text)); ++i) {
        used += snprintf(text + used, sizeof(text) - used, "%s%s",
                         (i == 0) ? "" : ((i == option->max) ? " or " : ", "),
                         option->words[i]);
    }

    return text;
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
