/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "tls_reader.h"
#include "mode.h"

#include <ucs/config/parser.h>

#include <stdlib.h>
#include <string.h>

/* Takes the place of the parser's argument, which its other functions read too.
 * It is never freed. */
typedef struct {
    ucs_config_array_t super;
    int (*read)(const char *list, void *dest, const void *arg);
} uct_cuda_rc_tls_reader_t;

static int uct_cuda_rc_tls_read(const char *list, void *dest, const void *arg)
{
    const uct_cuda_rc_tls_reader_t *reader = arg;
    char *amended    = uct_cuda_rc_mode_amend(uct_cuda_rc_mode(), list);
    const int result = reader->read((amended != NULL) ? amended : list, dest,
                                    arg);

    free(amended);
    return result;
}

static void uct_cuda_rc_tls_parser_wrap(ucs_config_parser_t *parser)
{
    uct_cuda_rc_tls_reader_t *reader;

    if ((parser->read == uct_cuda_rc_tls_read) ||
        ((reader = malloc(sizeof(*reader))) == NULL)) {
        return;
    }

    reader->super = *(const ucs_config_array_t *)parser->arg;
    reader->read  = parser->read;
    parser->arg   = reader;
    parser->read  = uct_cuda_rc_tls_read;
}

void uct_cuda_rc_tls_reader_wrap(ucs_list_link_t *tables)
{
    ucs_config_global_list_entry_t *entry;

    ucs_list_for_each (entry, tables, list) {
        if ((entry->name == NULL) ||
            (strcmp(entry->name, "UCP context") != 0)) {
            continue;
        }

        for (ucs_config_field_t *field = entry->table; field->name != NULL;
             ++field) {
            if (strcmp(field->name, "TLS") == 0) {
                uct_cuda_rc_tls_parser_wrap(&field->parser);
            }
        }
    }
}
