/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The input says how a peer's address differs from this process's own, and how
 * much of it arrives. So an input means the same on every machine. */

#include "fuzz.h"

#include <ucs/sys/uid.h>
#include <uct/cuda_ipc_rc/cuda/gpu.h>
#include <uct/cuda_ipc_rc/iface/address.h>

typedef struct {
    uct_cuda_rc_device_addr_t device;
    uct_cuda_rc_iface_addr_t iface;
} UCS_S_PACKED address_t;

typedef struct {
    uint8_t omitted_fields;
    uint8_t same_gpu_only;
    uint8_t device_shortfall;
    uint8_t iface_shortfall;
    address_t difference;
    uct_cuda_rc_namespaces_t own_namespaces;
} UCS_S_PACKED input_t;

static uct_cuda_rc_iface_addr_t own;

/* These three stand in for the rest of the transport, and for UCX */
uct_cuda_rc_process_t uct_cuda_rc_process;

uint64_t uct_cuda_rc_gpu_in_use(void)
{
    return 1;
}

uint64_t ucs_get_system_id(void)
{
    return 1;
}

static address_t peer_address(const input_t *input)
{
    address_t address;

    FUZZ_REQUIRE(uct_cuda_rc_get_device_address(
                         NULL, (uct_device_addr_t *)&address.device) == UCS_OK);
    uct_cuda_rc_iface_addr_init(&own, input->same_gpu_only);
    address.iface = own;
    for (size_t i = 0; i < sizeof(address); ++i) {
        ((uint8_t *)&address)[i] ^= ((const uint8_t *)&input->difference)[i];
    }

    return address;
}

/* The same version, machine and user, the same GPU if either end insists, and
 * not known to share no namespace */
static int is_neighbor(const input_t *input, const address_t *peer)
{
    const address_t *difference = &input->difference;

    return (difference->iface.version == 0) &&
           (difference->device.system_id == 0) &&
           (difference->iface.user_id == 0) &&
           ((difference->iface.gpu_id == 0) ||
            (!own.same_gpu_only && !peer->iface.same_gpu_only)) &&
           ((input->own_namespaces.net == 0) ||
            (peer->iface.namespaces.net == 0) ||
            (difference->iface.namespaces.net == 0) ||
            (difference->iface.namespaces.ipc == 0) ||
            (difference->iface.namespaces.pid == 0));
}

static size_t shorten(size_t length, size_t shortfall)
{
    return length - (shortfall % (length + 1));
}

/* Only a caller that tells the length may bring less than a whole address */
static uct_iface_is_reachable_params_t params_create(const input_t *input,
                                                     const address_t *peer)
{
    uct_iface_is_reachable_params_t params = {
            .field_mask         = (uint8_t)~input->omitted_fields,
            .device_addr_length = sizeof(peer->device),
            .iface_addr_length  = sizeof(peer->iface)};

    if (params.field_mask & UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR_LENGTH) {
        params.device_addr_length = shorten(sizeof(peer->device),
                                            input->device_shortfall);
    }
    if (params.field_mask & UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR_LENGTH) {
        params.iface_addr_length = shorten(sizeof(peer->iface),
                                           input->iface_shortfall);
    }

    params.device_addr = fuzz_duplicate(&peer->device,
                                        params.device_addr_length);
    params.iface_addr  = fuzz_duplicate(&peer->iface, params.iface_addr_length);
    return params;
}

static void check_reachability(const input_t *input, const address_t *peer)
{
    uct_iface_is_reachable_params_t params = params_create(input, peer);
    const int is_whole                     = (params.field_mask &
                          UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR) &&
                         (params.field_mask &
                          UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR) &&
                         (params.device_addr_length == sizeof(peer->device)) &&
                         (params.iface_addr_length == sizeof(peer->iface));
    char reason[16] = "";
    int is_reachable;

    params.field_mask |= UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING |
                         UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING_LENGTH;
    params.info_string        = reason;
    params.info_string_length = sizeof(reason);
    is_reachable              = uct_cuda_rc_is_reachable(&own, &params);
    FUZZ_REQUIRE(is_reachable == (is_whole && is_neighbor(input, peer)));
    FUZZ_REQUIRE((reason[0] == '\0') == is_reachable);
    free((void *)params.device_addr);
    free((void *)params.iface_addr);
}

static int connects(const uct_device_addr_t *device,
                    const uct_iface_addr_t *iface)
{
    const uct_iface_is_reachable_params_t params = uct_cuda_rc_address_of(
            &(uct_ep_params_t){.field_mask = UCT_EP_PARAM_FIELD_DEV_ADDR |
                                             UCT_EP_PARAM_FIELD_IFACE_ADDR,
                               .dev_addr   = device,
                               .iface_addr = iface});

    return uct_cuda_rc_address_check(&own, &params) == NULL;
}

/* An endpoint is created without lengths, and must come to the same verdict */
static void check_connection(const input_t *input, const address_t *peer)
{
    const uct_device_addr_t *device = (const void *)&peer->device;
    const size_t length             = (input->difference.iface.version == 0) ?
                                              sizeof(peer->iface) :
                                              sizeof(peer->iface.version);
    uct_iface_addr_t *iface         = fuzz_duplicate(&peer->iface, length);

    FUZZ_REQUIRE(connects(device, iface) == is_neighbor(input, peer));
    FUZZ_REQUIRE(!connects(NULL, iface));
    FUZZ_REQUIRE(!connects(device, NULL));
    free(iface);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input_t input = {0};
    address_t peer;

    memcpy(&input, data, (size < sizeof(input)) ? size : sizeof(input));
    uct_cuda_rc_process.namespaces = input.own_namespaces;
    peer                           = peer_address(&input);
    check_reachability(&input, &peer);
    check_connection(&input, &peer);
    return 0;
}
