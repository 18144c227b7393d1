/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "report.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define PERF_MIB 1048576.0

/* A test that shows more fields gets a line for each */
#define PERF_TABLE_MAX_COLUMNS 12
#define PERF_TABLE_MAX_FIELDS  32

/* The least width of a column for one of a test's own fields */
#define PERF_TABLE_FIELD_WIDTH 10

static void perf_table_print_name(const perf_record_t *record)
{
    char size[PERF_SIZE_TEXT_MAX];

    printf("%-12s %9s %5.0f", perf_record_text(record, "test"),
           perf_format_size(perf_record_number(record, "size"), size),
           perf_record_number(record, "window"));
}

static void perf_table_print_transport(const perf_record_t *record)
{
    const char *path = perf_record_text(record, "path");

    printf("%s", perf_record_text(record, "transport"));
    if (strcmp(path, "host") == 0) {
        printf(" (through host memory)");
    } else if (strcmp(path, "staged") == 0) {
        printf(" (through GPU bounce buffers)");
    }
}

static void perf_table_end_row(const perf_record_t *record)
{
    const char *kind = perf_record_text(record, "alloc");

    if (strcmp(kind, "plain") != 0) {
        printf(", from %s memory", kind);
    }

    printf("\n");
}

void perf_table_print_header(const perf_record_t *first)
{
    printf("Client: GPU %.0f, %s\n",
           perf_record_number(first, "client_gpu_index"),
           perf_record_text(first, "client_gpu"));
    if (perf_record_find(first, "server_gpu") != NULL) {
        printf("Server: GPU %.0f, %s\n",
               perf_record_number(first, "server_gpu_index"),
               perf_record_text(first, "server_gpu"));
    }

    printf("UCX %s, -E %s%s", perf_record_text(first, "ucx_version"),
           perf_record_text(first, "wait"),
           (perf_record_number(first, "peer_errors") != 0) ?
                   ", peer error mode" :
                   "");
    if (perf_record_number(first, "repeat") > 1) {
        printf(", median of %.0f runs", perf_record_number(first, "repeat"));
    }

    printf("\n");
}

static void perf_table_print_titles(int compare)
{
    if (compare) {
        printf("\n%28s  %-31s  %s\n", "", "------- stock cuda_ipc --------",
               "----------- cuda_rc -----------");
        printf("%-12s %9s %5s  %9s %10s %10s  %9s %10s %10s %8s  %s\n", "test",
               "size", "-O", "us/msg", "MiB/s", "msg/s", "us/msg", "MiB/s",
               "msg/s", "speedup", "carried by");
    } else {
        printf("\n%-12s %9s %5s %10s %9s %9s  %9s %10s %10s  %s\n", "test",
               "size", "-O", "iterations", "p50 us", "p99 us", "avg us",
               "MiB/s", "msg/s", "carried by");
    }
}

static void perf_table_print_speed(const perf_record_t *record)
{
    double mib_per_sec = perf_record_number(record, "bytes_per_sec") / PERF_MIB;

    printf("  %9.3f %10.*f %10.0f",
           perf_record_number(record, "latency_avg_us"),
           (mib_per_sec < 100) ? 3 : 1, mib_per_sec,
           perf_record_number(record, "msg_rate"));
}

static void perf_table_print_row(const perf_record_t *record)
{
    perf_table_print_name(record);
    printf(" %10.0f %9.3f %9.3f", perf_record_number(record, "iterations"),
           perf_record_number(record, "latency_p50_us"),
           perf_record_number(record, "latency_p99_us"));
    perf_table_print_speed(record);
    printf("  ");
    perf_table_print_transport(record);
    perf_table_end_row(record);
}

static void perf_table_print_comparison(const perf_record_t *stock,
                                        const perf_record_t *rc)
{
    perf_table_print_name(rc);
    perf_table_print_speed(stock);
    perf_table_print_speed(rc);
    printf(" %7.2fx  ", perf_record_number(rc, "speedup"));
    perf_table_print_transport(stock);
    printf(" / ");
    perf_table_print_transport(rc);
    perf_table_end_row(rc);
}

static int perf_table_width(const char *name)
{
    int length = strlen(name);

    return (length > PERF_TABLE_FIELD_WIDTH) ? length : PERF_TABLE_FIELD_WIDTH;
}

static void perf_table_print_field(const perf_record_t *record,
                                   const char *name, int width)
{
    const perf_field_t *field = perf_record_find(record, name);
    const char *text          = perf_record_text(record, name);
    double number             = perf_record_number(record, name);

    if (text[0] != '\0') {
        printf(" %*s", width, text);
    } else if ((field == NULL) || isnan(number)) {
        printf(" %*s", width, "-");
    } else if (field->type == PERF_FIELD_BOOL) {
        printf(" %*s", width, (number != 0) ? "yes" : "no");
    } else {
        printf(" %*.*f", width,
               ((number == floor(number)) || (number >= 1000)) ? 0 : 3, number);
    }
}

static void perf_table_print_own_fields(const perf_record_t *record,
                                        const char *columns, int with_titles)
{
    const char *test    = perf_record_text(record, "test");
    const char *variant = perf_record_text(record, "variant");
    unsigned count      = 0;
    const char *fields[PERF_TABLE_MAX_FIELDS];
    char text[PERF_TABLE_MAX_FIELDS * PERF_NAME_MAX];
    char *rest = text;

    snprintf(text, sizeof(text), "%s", columns);
    while ((fields[count] = strtok_r(rest, " ", &rest)) != NULL) {
        ++count;
    }

    if (count > PERF_TABLE_MAX_COLUMNS) {
        printf("\n%s%s%s\n", test, (variant[0] != '\0') ? " " : "", variant);
        for (unsigned i = 0; i < count; ++i) {
            printf("  %-30s", fields[i]);
            perf_table_print_field(record, fields[i], PERF_TABLE_FIELD_WIDTH);
            printf("\n");
        }

        return;
    }

    if (with_titles) {
        printf("\n%s\n", test);
        for (unsigned i = 0; i < count; ++i) {
            printf(" %*s", perf_table_width(fields[i]), fields[i]);
        }

        printf("\n");
    }

    for (unsigned i = 0; i < count; ++i) {
        perf_table_print_field(record, fields[i], perf_table_width(fields[i]));
    }

    if (variant[0] != '\0') {
        printf("  %-8s %7.2fx", variant, perf_record_number(record, "speedup"));
    }

    printf("\n");
}

void perf_table_print_case(const perf_record_t *records, int compare,
                           const perf_test_t *test, const perf_test_t *previous)
{
    if (test->columns != NULL) {
        perf_table_print_own_fields(&records[0], test->columns,
                                    test != previous);
        if (compare) {
            perf_table_print_own_fields(&records[1], test->columns, 0);
        }

        return;
    }

    if ((previous == NULL) || (previous->columns != NULL)) {
        perf_table_print_titles(compare);
    }

    if (compare) {
        perf_table_print_comparison(&records[0], &records[1]);
    } else {
        perf_table_print_row(records);
    }
}

void perf_table_print_footer(const perf_record_t *records, size_t count)
{
    double messages = 0;

    for (size_t i = 0; i < count; ++i) {
        messages += perf_record_number(&records[i], "verified_messages");
    }

    if (messages > 0) {
        printf("\nData verified: every byte of %.0f messages is right.\n",
               messages);
    }
}
