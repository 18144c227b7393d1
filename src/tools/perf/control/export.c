/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "report.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static void perf_export_number(FILE *stream, const perf_field_t *field,
                               const char *if_not_finite)
{
    if (field->type == PERF_FIELD_BOOL) {
        fputs((field->number != 0) ? "true" : "false", stream);
    } else if (!isfinite(field->number)) {
        fputs(if_not_finite, stream);
    } else if (field->number == floor(field->number)) {
        fprintf(stream, "%.0f", field->number);
    } else {
        fprintf(stream, "%.9g", field->number);
    }
}

static void perf_json_string(FILE *stream, const char *text)
{
    const unsigned char *c;

    fputc('"', stream);
    for (c = (const unsigned char *)text; *c != '\0'; ++c) {
        if ((*c < ' ') || (*c > '~') || (*c == '"') || (*c == '\\')) {
            fprintf(stream, "\\u%04x", *c);
        } else {
            fputc(*c, stream);
        }
    }

    fputc('"', stream);
}

static void perf_json_member(FILE *stream, const perf_field_t *field)
{
    perf_json_string(stream, field->name);
    fputs(": ", stream);
    if (field->type == PERF_FIELD_TEXT) {
        perf_json_string(stream, field->text);
    } else {
        perf_export_number(stream, field, "null");
    }
}

/* Print the group that starts at a field, and return the index of its last */
static size_t perf_json_group(FILE *stream, const perf_record_t *record,
                              size_t first)
{
    const char *group = record->fields[first].group;
    size_t i;

    perf_json_string(stream, group);
    for (i = first;
         (i < record->count) && (strcmp(record->fields[i].group, group) == 0);
         ++i) {
        fputs((i == first) ? ": {\n        " : ",\n        ", stream);
        perf_json_member(stream, &record->fields[i]);
    }

    fputs("\n      }", stream);
    return i - 1;
}

void perf_export_json(FILE *stream, const perf_record_t *records, size_t count)
{
    const perf_record_t *record;

    fputs("{\n  \"version\": \"" PACKAGE_VERSION "\",\n  \"results\": [",
          stream);
    for (record = records; record < records + count; ++record) {
        fputs((record == records) ? "\n    {" : ",\n    {", stream);
        for (size_t i = 0; i < record->count; ++i) {
            fputs((i == 0) ? "\n      " : ",\n      ", stream);
            if (record->fields[i].group[0] == '\0') {
                perf_json_member(stream, &record->fields[i]);
            } else {
                i = perf_json_group(stream, record, i);
            }
        }

        fputs("\n    }", stream);
    }

    fputs("\n  ]\n}\n", stream);
}

static void perf_csv_string(FILE *stream, const char *text)
{
    if (strpbrk(text, ",\"\r\n") == NULL) {
        fputs(text, stream);
        return;
    }

    fputc('"', stream);
    for (; *text != '\0'; ++text) {
        if (*text == '"') {
            fputc('"', stream);
        }

        fputc(*text, stream);
    }

    fputc('"', stream);
}

static void perf_csv_row(FILE *stream, const perf_record_t *columns,
                         const perf_record_t *record)
{
    const perf_field_t *field;

    for (size_t i = 0; i < columns->count; ++i) {
        field = perf_record_find(record, columns->fields[i].name);
        if ((field != NULL) && (field->type == PERF_FIELD_TEXT)) {
            perf_csv_string(stream, field->text);
        } else if (field != NULL) {
            perf_export_number(stream, field, "");
        }

        fputc((i + 1 < columns->count) ? ',' : '\n', stream);
    }
}

void perf_export_csv(FILE *stream, const perf_record_t *records, size_t count)
{
    perf_record_t columns = {0};
    const perf_field_t *field;

    /* Tests differ in their fields, so the columns are those of all of them */
    for (size_t i = 0; i < count; ++i) {
        for (size_t j = 0; j < records[i].count; ++j) {
            field = &records[i].fields[j];
            if ((field->group[0] == '\0') &&
                (perf_record_find(&columns, field->name) == NULL)) {
                perf_record_add_text(&columns, field->name, field->name);
            }
        }
    }

    perf_csv_row(stream, &columns, &columns);
    for (size_t i = 0; i < count; ++i) {
        perf_csv_row(stream, &columns, &records[i]);
    }

    perf_record_cleanup(&columns);
}
