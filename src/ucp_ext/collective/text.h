/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The texts of errors, which are put together from pieces */

#ifndef UCP_EXT_COLL_TEXT_H_
#define UCP_EXT_COLL_TEXT_H_

#include <stdarg.h>
#include <stdio.h>

/* For the name of one call, and for why a group has failed */
#define UCP_EXT_COLL_CALL_SIZE  192
#define UCP_EXT_COLL_CAUSE_SIZE 2048

typedef struct {
    char *end; /* Of the text so far */
    size_t room;
} ucp_ext_coll_text_t;

/* Empties an array of characters */
#define UCP_EXT_COLL_TEXT(_array) \
    ((_array)[0] = '\0', (ucp_ext_coll_text_t){_array, sizeof(_array)})

/* What does not fit is cut off */
static inline __attribute__((format(printf, 2, 3))) void
ucp_ext_coll_say(ucp_ext_coll_text_t *text, const char *format, ...)
{
    va_list args;
    size_t length;

    va_start(args, format);
    length = vsnprintf(text->end, text->room, format, args);
    va_end(args);

    length = (length < text->room) ? length : (text->room - 1);
    text->end += length;
    text->room -= length;
}

#endif
