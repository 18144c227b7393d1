/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "evidence.h"
#include "rank.h"

#include <tools/perf/lib/module.h>
#include <tools/perf/lib/util.h>
#include <uct/cuda_ipc_rc/cuda_ipc_rc.h>
#include <ucp/api/ucp.h>

#include <string.h>

#define PERF_RC_FUNCTION(_name) \
    ((__typeof__(&(_name)))perf_module_symbol(#_name))

void perf_evidence_read_counters(perf_record_t *counters)
{
    __auto_type name_of      = PERF_RC_FUNCTION(uct_cuda_ipc_rc_counter_name);
    __auto_type read_counter = PERF_RC_FUNCTION(uct_cuda_ipc_rc_counter_read);
    uint64_t value;

    for (unsigned i = 0; (name_of != NULL) && (name_of(i) != NULL); ++i) {
        PERF_UCX(read_counter(name_of(i), &value));
        perf_record_add_number(counters, name_of(i), value);
    }
}

uint64_t perf_evidence_report_counters(perf_record_t *before,
                                       perf_record_t *after,
                                       perf_record_t *record)
{
    const char *self = perf_rank_name(perf_rank_index());
    uint64_t bytes   = 0;
    char group[PERF_NAME_MAX];
    const perf_field_t *field;
    double change;

    snprintf(group, sizeof(group), "%s_counters", self);
    for (size_t i = 0; i < after->count; ++i) {
        field  = &after->fields[i];
        change = field->number - perf_record_number(before, field->name);
        perf_record_add_to_group(record, group, field->name, change);
        if (strcmp(field->name, "bytes") == 0) {
            bytes = change;
        }
    }

    /* Some counters are levels, whose change says little */
    snprintf(group, sizeof(group), "%s_counter_totals", self);
    for (size_t i = 0; i < after->count; ++i) {
        field = &after->fields[i];
        perf_record_add_to_group(record, group, field->name, field->number);
    }

    perf_record_cleanup(before);
    perf_record_cleanup(after);
    return bytes;
}

void perf_evidence_query_protocol(void *request, char protocol[PERF_TEXT_MAX])
{
    char text[1024];
    ucp_request_attr_t attr = {
            .field_mask = UCP_REQUEST_ATTR_FIELD_INFO_STRING |
                          UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE,
            .debug_string      = text,
            .debug_string_size = sizeof(text)};
    char *start, *end;

    /* It reads "{flags} OPERATION length N PROTOCOL X MB/s Y us" */
    PERF_UCX(ucp_request_query(request, &attr));
    start = strstr(text, "} ");
    start = (start != NULL) ? (start + 2) : text;

    /* Drop UCP's estimates, which could be taken for measurements */
    end = strstr(start, " MB/s ");
    for (int words = 0; (end != NULL) && (words < 2); ++words) {
        *end = '\0';
        end  = strrchr(start, ' ');
    }

    snprintf(protocol, PERF_TEXT_MAX, "%.*s", PERF_TEXT_MAX - 1, start);
}

void perf_evidence_update_protocol(void *request, char protocol[PERF_TEXT_MAX])
{
    int planned_read = (strstr(protocol, PERF_READ_PLANNED) != NULL);
    size_t used;

    perf_evidence_query_protocol(request, protocol);
    if (planned_read && (strstr(protocol, PERF_READ_PLANNED) == NULL)) {
        used = strlen(protocol);
        snprintf(protocol + used, PERF_TEXT_MAX - used, PERF_READ_REFUSED);
    }
}

/* Join the transports of a protocol's TRANSPORT/DEVICE words with '+' */
static void perf_evidence_list_lanes(const char *protocol,
                                     char lanes[PERF_NAMES_MAX])
{
    const char *word = strstr(protocol, " length ");
    char resource[PERF_NAME_MAX];

    for (; word != NULL; word = strchr(word + 1, ' ')) {
        if ((sscanf(word, " %47s", resource) == 1) &&
            (strchr(resource + 1, '/') != NULL)) {
            perf_module_add_resource(lanes, resource);
        }
    }

    while ((lanes = strchr(lanes, ',')) != NULL) {
        *lanes = '+';
    }
}

/* From the sender's own buffer. It cannot tell what it writes to. */
static int perf_evidence_is_plain_write(const char *protocol)
{
    return (strstr(protocol, "zero-copy") != NULL) &&
           (strstr(protocol, "write to remote") != NULL);
}

static const char *perf_evidence_path(const char *protocol)
{
    int is_rma = (strncmp(protocol, "put", 3) == 0) ||
                 (strncmp(protocol, "get", 3) == 0);

    if (strstr(protocol, "frag cuda") != NULL) {
        return "staged";
    }

    /*
     * Both buffers are of one kind. If the source cannot be mapped, neither can
     * the destination, so the sender writes to a bounce buffer.
     */
    if ((strstr(protocol, PERF_READ_REFUSED) != NULL) &&
        perf_evidence_is_plain_write(protocol)) {
        return "staged";
    }

    /* Any other zero-copy send still lands in the receiver's host buffers */
    if (((strstr(protocol, "zero-copy") != NULL) &&
         (is_rma || (strstr(protocol, " remote") != NULL))) ||
        (strstr(protocol, "mapped remote memory") != NULL)) {
        return "zero-copy";
    }

    return "host";
}

/* The transport that copies to and from UCP's bounce buffers, if any does */
static const char *perf_evidence_stager(const char *protocol)
{
    if (strstr(protocol, PERF_RC_TRANSPORT ", ") != NULL) {
        return PERF_RC_TRANSPORT;
    }

    return (strstr(protocol, "cuda_copy") != NULL) ? "cuda_copy" : NULL;
}

void perf_evidence_report_transport(const char *protocol, double rc_bytes,
                                    double payload, perf_record_t *record)
{
    const char *path           = perf_evidence_path(protocol);
    const char *stager         = perf_evidence_stager(protocol);
    const char *evidence       = "protocol";
    char lanes[PERF_NAMES_MAX] = "";
    const char *transport      = lanes;

    perf_evidence_list_lanes(protocol, lanes);
    if (rc_bytes >= payload) {
        transport = PERF_RC_TRANSPORT;
        evidence  = "counters";
    } else if ((lanes[0] == '\0') && (stager != NULL)) {
        /* Into a bounce buffer that the peer has mapped: no lane takes part */
        transport = stager;
    } else if ((lanes[0] == '\0') || (strcmp(lanes, PERF_RC_TRANSPORT) == 0)) {
        /* In a rendezvous, UCP names only what it expects of the receiver */
        transport = path = "unknown";
        evidence         = "none";
    }

    perf_record_add_text(record, "transport", transport);
    perf_record_add_text(record, "path", path);
    perf_record_add_text(record, "evidence", evidence);
    perf_record_add_text(record, "protocol", protocol);
}

void perf_evidence_settle_path(perf_record_t *record)
{
    const char *protocol = perf_record_text(record, "protocol");
    perf_field_t *path   = NULL;
    int has_refused_keys = 0;
    perf_field_t *field;

    if ((strcmp(perf_record_text(record, "evidence"), "counters") != 0) ||
        !perf_evidence_is_plain_write(protocol)) {
        return;
    }

    for (field = record->fields; field < record->fields + record->count;
         ++field) {
        if (strcmp(field->name, "path") == 0) {
            path = field;
        } else if ((strcmp(field->name, "keys_unreachable") == 0) &&
                   (strstr(field->group, "_counters") != NULL)) {
            has_refused_keys |= (field->number > 0);
        }
    }

    if (path != NULL) {
        snprintf(path->text, sizeof(path->text), "%s",
                 has_refused_keys ? "staged" : "zero-copy");
    }
}
