/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "record.h"
#include "util.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static perf_field_t *perf_record_append(perf_record_t *record, const char *name,
                                        perf_field_type_t type)
{
    perf_field_t *field;

    record->fields = perf_realloc(record->fields, record->count + 1,
                                  sizeof(*field));
    field          = &record->fields[record->count++];
    memset(field, 0, sizeof(*field));
    snprintf(field->name, sizeof(field->name), "%s", name);
    field->type = type;
    return field;
}

void perf_record_cleanup(perf_record_t *record)
{
    free(record->fields);
    *record = (perf_record_t){0};
}

void perf_record_add_number(perf_record_t *record, const char *name,
                            double value)
{
    perf_record_append(record, name, PERF_FIELD_NUMBER)->number = value;
}

void perf_record_add_bool(perf_record_t *record, const char *name, int value)
{
    perf_record_append(record, name, PERF_FIELD_BOOL)->number = (value != 0);
}

void perf_record_add_text(perf_record_t *record, const char *name,
                          const char *text)
{
    perf_field_t *field = perf_record_append(record, name, PERF_FIELD_TEXT);

    snprintf(field->text, sizeof(field->text), "%s", text);
}

void perf_record_add_to_group(perf_record_t *record, const char *group,
                              const char *name, double value)
{
    perf_field_t *field = perf_record_append(record, name, PERF_FIELD_NUMBER);

    snprintf(field->group, sizeof(field->group), "%s", group);
    field->number = value;
}

int perf_record_unpack(perf_record_t *record, const void *data, size_t length)
{
    perf_field_t field;

    if ((length % sizeof(field)) != 0) {
        return 0;
    }

    for (size_t offset = 0; offset < length; offset += sizeof(field)) {
        memcpy(&field, (const char *)data + offset, sizeof(field));
        if ((field.type >= PERF_FIELD_TYPE_LAST) ||
            (field.group[PERF_NAME_MAX - 1] != '\0') ||
            (field.name[PERF_NAME_MAX - 1] != '\0') ||
            (field.text[PERF_TEXT_MAX - 1] != '\0')) {
            return 0;
        }

        *perf_record_append(record, field.name, field.type) = field;
    }

    return 1;
}

const perf_field_t *perf_record_find(const perf_record_t *record,
                                     const char *name)
{
    for (size_t i = 0; i < record->count; ++i) {
        if ((record->fields[i].group[0] == '\0') &&
            (strcmp(record->fields[i].name, name) == 0)) {
            return &record->fields[i];
        }
    }

    return NULL;
}

double perf_record_number(const perf_record_t *record, const char *name)
{
    const perf_field_t *field = perf_record_find(record, name);

    return (field != NULL) ? field->number : NAN;
}

const char *perf_record_text(const perf_record_t *record, const char *name)
{
    const perf_field_t *field = perf_record_find(record, name);

    return (field != NULL) ? field->text : "";
}
