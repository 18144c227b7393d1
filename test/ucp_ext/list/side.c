/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "side.h"

#include <ucs/memory/memtype_cache.h>

#include <stdlib.h>
#include <string.h>

void side_create(side_t *side)
{
    ucs_memory_info_t info;

    UCS_CHECK(ucp_ext_list_worker_create(NULL, &side->worker));

    /* UCX makes this cache at its first use, in a way that ThreadSanitizer
     * takes for a race between two workers' threads */
    (void)ucs_memtype_cache_lookup(side, 1, &info);
}

address_t side_address(const side_t *side)
{
    address_t address = {0};
    const void *bytes;

    UCS_CHECK(ucp_ext_list_worker_get_address(side->worker, &bytes,
                                              &address.length));
    ck_assert_uint_le(address.length, sizeof(address.bytes));
    memcpy(address.bytes, bytes, address.length);
    return address;
}

ucs_status_t side_try_connect(side_t *side, const address_t *address)
{
    const ucp_ext_list_peer_params_t params = {
            .field_mask     = UCP_EXT_LIST_PEER_PARAM_FIELD_ADDRESS,
            .address        = address->bytes,
            .address_length = address->length};
    ucp_ext_list_peer_h earlier = side->peer;
    const ucs_status_t status = ucp_ext_list_peer_connect(side->worker, &params,
                                                          &side->peer);

    if (status == UCS_OK) {
        ucp_ext_list_peer_free(earlier);
    }
    return status;
}

void side_connect(side_t *side, const side_t *other)
{
    const address_t address = side_address(other);

    UCS_CHECK(side_try_connect(side, &address));
}

void side_connect_process(side_t *side, test_peer_t *process)
{
    address_t address;

    if (side->worker == NULL) {
        side_create(side);
    }

    address = side_address(side);
    test_peer_send(process, &address, sizeof(address));
    test_peer_recv(process, &address, sizeof(address));
    UCS_CHECK(side_try_connect(side, &address));
    test_peer_barrier(process);
}

void side_close(side_t *side)
{
    ucp_ext_list_worker_destroy(side->worker);
    ucp_ext_list_peer_free(side->peer);
    *side = (side_t){0};
}

static bool is_on_device(const ucp_ext_list_array_t *array)
{
    unsigned type = 0;

    (void)cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                (CUdeviceptr)array->buffer);
    return type == CU_MEMORYTYPE_DEVICE;
}

ucp_ext_list_array_t array_create(bool is_on_gpu, size_t length, uint32_t seed)
{
    uint8_t *bytes;

    if (is_on_gpu) {
        bytes = (uint8_t *)test_alloc_pattern(length, seed);
    } else {
        bytes = malloc(length);
        ck_assert_ptr_nonnull(bytes);
        for (size_t i = 0; i < length; ++i) {
            bytes[i] = test_pattern_byte(seed, i);
        }
    }
    return (ucp_ext_list_array_t){.buffer = bytes, .length = length};
}

void array_expect(const ucp_ext_list_array_t *array, uint32_t seed)
{
    const uint8_t *bytes = array->buffer;

    if (is_on_device(array)) {
        test_expect_pattern((CUdeviceptr)bytes, array->length, seed);
        return;
    }

    for (size_t i = 0; i < array->length; ++i) {
        if (bytes[i] != test_pattern_byte(seed, i)) {
            ck_abort_msg("byte %zu is not that of seed %u", i, seed);
        }
    }
}

void array_free(const ucp_ext_list_array_t *array)
{
    if (is_on_device(array)) {
        CU_CHECK(cuMemFree((CUdeviceptr)array->buffer));
    } else {
        free(array->buffer);
    }
}

static ucp_ext_list_request_h post(__typeof__(ucp_ext_list_send) *call,
                                   const side_t *side,
                                   const ucp_ext_list_array_t *arrays,
                                   size_t count, uint64_t tag)
{
    const ucp_ext_list_params_t params = {
            .field_mask = UCP_EXT_LIST_PARAM_FIELD_TAG, .tag = tag};
    ucp_ext_list_request_h request;

    if (call(side->peer, arrays, count, &params, &request) != UCS_OK) {
        ck_abort_msg("%s", ucp_ext_last_error());
    }
    return request;
}

ucp_ext_list_request_h post_send(const side_t *side,
                                 const ucp_ext_list_array_t *arrays,
                                 size_t count, uint64_t tag)
{
    return post(ucp_ext_list_send, side, arrays, count, tag);
}

ucp_ext_list_request_h post_recv(const side_t *side,
                                 const ucp_ext_list_array_t *arrays,
                                 size_t count, uint64_t tag)
{
    return post(ucp_ext_list_recv, side, arrays, count, tag);
}

ucp_ext_list_request_attr_t request_attr(ucp_ext_list_request_h request)
{
    ucp_ext_list_request_attr_t attr = {
            .field_mask = UCP_EXT_LIST_REQUEST_ATTR_FIELD_RELEASED |
                          UCP_EXT_LIST_REQUEST_ATTR_FIELD_WAIT_TIME |
                          UCP_EXT_LIST_REQUEST_ATTR_FIELD_TRANSFER_TIME |
                          UCP_EXT_LIST_REQUEST_ATTR_FIELD_REASON};

    UCS_CHECK(ucp_ext_list_request_query(request, &attr));
    return attr;
}

void request_expect_pending(ucp_ext_list_request_h request)
{
    const ucp_ext_list_wait_params_t params = {
            .field_mask = UCP_EXT_LIST_WAIT_PARAM_FIELD_TIMEOUT |
                          UCP_EXT_LIST_WAIT_PARAM_FIELD_SPIN_TIME,
            .timeout   = EXT_GRACE_MS * 2e-3,
            .spin_time = EXT_GRACE_MS * 1e-3};

    UCS_EXPECT(ucp_ext_list_request_wait(request, &params), UCS_INPROGRESS);
    ck_assert(!request_attr(request).is_released);
}

void count_release(void *count)
{
    ++*(atomic_int *)count;
}

void request_release(ucp_ext_list_request_h request)
{
    atomic_int count = 0;

    if (ucp_ext_list_request_free(request, count_release, &count) != UCS_OK) {
        while (count == 0) {
            test_sleep_ms(1);
        }
    }
}

void request_finish(ucp_ext_list_request_h request, ucs_status_t status,
                    const char *text)
{
    const ucs_status_t result = ucp_ext_list_request_wait(request, NULL);
    const ucp_ext_list_request_attr_t attr = request_attr(request);

    if ((result != status) || (strstr(attr.reason, text) == NULL)) {
        ck_abort_msg("a request gave \"%s: %s\", not \"%s: %s\"",
                     ucs_status_string(result), attr.reason,
                     ucs_status_string(status), text);
    }
    request_release(request);
}

void expect_error(const char *text)
{
    ck_assert_msg(strstr(ucp_ext_last_error(), text) != NULL,
                  "no \"%s\" in \"%s\"", text, ucp_ext_last_error());
}
