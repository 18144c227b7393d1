/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A *record* is what a rank tells the others of its call, for one round. Each
 * rank compares all records, so all come to the same result before any data
 * moves. */

#ifndef UCP_EXT_COLL_RECORD_H_
#define UCP_EXT_COLL_RECORD_H_

#include "plan.h"
#include "text.h"

/* Raise it when a record, a notice or the board changes */
#define UCP_EXT_COLL_VERSION 2

#define UCP_EXT_COLL_DTYPE_SIZE 24
#define UCP_EXT_COLL_SHOWN_DIMS 5

/* An array without its address, and without dimensions of size 1 */
typedef struct {
    uint64_t length;
    uint64_t
            digest; /* Of the shape, or zero if that has under two dimensions */
    char dtype[UCP_EXT_COLL_DTYPE_SIZE];
    uint64_t ndim; /* This and the rest are only for errors */
    int64_t shape[UCP_EXT_COLL_SHOWN_DIMS];
} ucp_ext_coll_form_t;

/* Beside the caller's flags */
enum {
    UCP_EXT_COLL_RECORD_HAS_GPU  = UCS_BIT(6),
    UCP_EXT_COLL_RECORD_HAS_KEYS = UCS_BIT(7) /* To all its arrays */
};

typedef struct {
    uint8_t version;
    uint8_t kind;
    uint8_t op; /* This and the root are zero unless the kind has one */
    uint8_t flags;
    uint32_t root;
    uint64_t num_items;          /* Of the whole call */
    uint64_t first_item;         /* Of the round */
    CUuuid gpu;                  /* If it has keys */
    ucp_ext_coll_form_t forms[]; /* By slot. An unused one is zero. */
} ucp_ext_coll_record_t;

/* The latest record of each rank */
typedef struct {
    unsigned size;
    const ucp_ext_coll_member_t *members;
    char *records;
} ucp_ext_coll_records_t;

static inline size_t ucp_ext_coll_record_size(size_t num_slots)
{
    return sizeof(ucp_ext_coll_record_t) +
           (num_slots * sizeof(ucp_ext_coll_form_t));
}

static inline size_t ucp_ext_coll_record_room(unsigned size)
{
    return ucp_ext_coll_record_size(ucp_ext_coll_max_slots(size));
}

static inline ucp_ext_coll_record_t *
ucp_ext_coll_record_of(const ucp_ext_coll_records_t *all, unsigned rank)
{
    return (void *)(all->records +
                    (rank * ucp_ext_coll_record_room(all->size)));
}

/* The array's dtype must fit */
void ucp_ext_coll_form_init(ucp_ext_coll_form_t *form,
                            const ucp_ext_coll_array_t *array);

int ucp_ext_coll_forms_match(ucp_ext_coll_kind_t kind,
                             const ucp_ext_coll_form_t *a,
                             const ucp_ext_coll_form_t *b);

void ucp_ext_coll_form_describe(const ucp_ext_coll_form_t *form,
                                ucp_ext_coll_text_t *text);

/* How many items the round has. Zero if the record is not valid. */
unsigned ucp_ext_coll_record_items(const ucp_ext_coll_record_t *record,
                                   unsigned size);

/* Names a call by a step and its array, which is NULL if the call has none.
 * The record must be valid. */
void ucp_ext_coll_call_describe(const ucp_ext_coll_records_t *all,
                                const ucp_ext_coll_record_t *record,
                                const ucp_ext_coll_step_t *step,
                                const ucp_ext_coll_form_t *form,
                                ucp_ext_coll_text_t *text);

/* The records may hold any bytes. Says why, if they do not belong together. */
int ucp_ext_coll_records_agree(const ucp_ext_coll_records_t *all,
                               ucp_ext_coll_text_t *text);

#endif
