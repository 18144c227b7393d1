/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rc_node.h"

#include <ucs/async/async_fwd.h>

#include <poll.h>
#include <sched.h>
#include <string.h>

uct_component_h rc_find_component(const char *name)
{
    uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
    uct_component_h *components, found = NULL;
    unsigned count;

    UCS_CHECK(uct_query_components(&components, &count));
    for (unsigned i = 0; i < count; ++i) {
        UCS_CHECK(uct_component_query(components[i], &attr));
        if (strcmp(attr.name, name) == 0) {
            found = components[i];
        }
    }

    uct_release_component_list(components);
    return found;
}

uct_md_h rc_md_open(const char *name)
{
    uct_component_h component = rc_find_component(name);
    uct_md_config_t *config;
    uct_md_h md;

    UCS_CHECK(uct_md_config_read(component, NULL, NULL, &config));
    UCS_CHECK(uct_md_open(component, name, config, &md));
    uct_config_release(config);
    return md;
}

bool rc_offers_device(const char *name)
{
    uct_md_h md = rc_md_open(name);
    uct_tl_resource_desc_t *resources;
    unsigned count;

    UCS_CHECK(uct_md_query_tl_resources(md, &resources, &count));
    uct_release_tl_resource_list(resources);
    uct_md_close(md);
    return count > 0;
}

static ucs_status_t on_error(void *arg, uct_ep_h ep, ucs_status_t status)
{
    ++((rc_node_t *)arg)->num_errors;
    return UCS_OK;
}

static ucs_status_t open_device(rc_node_t *node, const char *component,
                                const char *device)
{
    const uct_iface_params_t params = {
            .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                          UCT_IFACE_PARAM_FIELD_DEVICE |
                          UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                          UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG,
            .open_mode       = UCT_IFACE_OPEN_MODE_DEVICE,
            .mode.device     = {.tl_name = "cuda_rc", .dev_name = device},
            .err_handler     = on_error,
            .err_handler_arg = node};
    uct_iface_config_t *iface_config;
    ucs_status_t status;

    *node = (rc_node_t){.component = rc_find_component(component)};
    ck_assert_msg(node->component != NULL, "UCX has not loaded cuda_rc");

    node->md = rc_md_open(component);
    UCS_CHECK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX,
                                       &node->async));
    UCS_CHECK(uct_worker_create(node->async, UCS_THREAD_MODE_SERIALIZED,
                                &node->worker));

    status = uct_md_iface_config_read(node->md, "cuda_rc", NULL, NULL,
                                      &iface_config);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_iface_open(node->md, node->worker, &params, iface_config,
                            &node->iface);
    uct_config_release(iface_config);
    return status;
}

ucs_status_t rc_node_try_open(rc_node_t *node)
{
    return open_device(node, "cuda_ipc_rc", "cuda");
}

static void start(rc_node_t *node)
{
    UCS_CHECK(uct_iface_get_device_address(
            node->iface, (uct_device_addr_t *)node->address.device));
    UCS_CHECK(uct_iface_get_address(node->iface,
                                    (uct_iface_addr_t *)node->address.iface));
    UCS_CHECK(uct_iface_event_fd_get(node->iface, &node->event_fd));
    uct_iface_progress_enable(node->iface,
                              UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
}

void rc_node_open(rc_node_t *node)
{
    UCS_CHECK(rc_node_try_open(node));
    start(node);
}

void rc_node_open_am(rc_node_t *node)
{
    UCS_CHECK(open_device(node, "cuda_rc_am", "memory"));
    start(node);
}

void rc_node_close_iface(rc_node_t *node)
{
    if (node->iface != NULL) {
        uct_iface_close(node->iface);
        node->iface = NULL;
    }
}

void rc_node_close(rc_node_t *node)
{
    rc_node_close_iface(node);
    uct_worker_destroy(node->worker);
    ucs_async_context_destroy(node->async);
    uct_md_close(node->md);
}

uct_ep_h rc_node_connect(rc_node_t *node, const rc_address_t *peer)
{
    const uct_ep_params_t params = {
            .field_mask = UCT_EP_PARAM_FIELD_IFACE |
                          UCT_EP_PARAM_FIELD_DEV_ADDR |
                          UCT_EP_PARAM_FIELD_IFACE_ADDR,
            .iface      = node->iface,
            .dev_addr   = (const uct_device_addr_t *)peer->device,
            .iface_addr = (const uct_iface_addr_t *)peer->iface};
    uct_ep_h ep;

    UCS_CHECK(uct_ep_create(&params, &ep));
    return ep;
}

void rc_node_pack_key(rc_node_t *node, CUdeviceptr address, size_t length,
                      char key[RC_KEY_MAX])
{
    uct_mem_h memh;

    UCS_CHECK(uct_md_mem_reg(node->md, (void *)address, length,
                             UCT_MD_MEM_ACCESS_RMA, &memh));
    UCS_CHECK(uct_md_mkey_pack(node->md, memh, key));
    UCS_CHECK(uct_md_mem_dereg(node->md, memh));
}

static void progress(rc_node_t *node)
{
    if (uct_worker_progress(node->worker) == 0) {
        sched_yield();
    }
}

void rc_node_flush(rc_node_t *node)
{
    ucs_status_t status;

    while ((status = uct_iface_flush(node->iface, 0, NULL)) == UCS_INPROGRESS) {
        progress(node);
    }
    UCS_CHECK(status);
}

ucs_status_t rc_node_wait(rc_node_t *node, rc_completion_t *comp)
{
    while (comp->num_calls == 0) {
        progress(node);
    }

    return comp->uct.status;
}

void rc_node_progress_a_while(rc_node_t *node)
{
    for (int i = 0; i < 30; ++i) {
        progress(node);
        test_sleep_ms(1);
    }
}

ucs_status_t rc_node_arm(rc_node_t *node)
{
    return uct_iface_event_arm(node->iface, UCT_EVENT_SEND_COMP);
}

bool rc_node_is_woken(rc_node_t *node, int timeout_ms)
{
    struct pollfd event = {.fd = node->event_fd, .events = POLLIN};

    return poll(&event, 1, timeout_ms) == 1;
}

static void on_completion(uct_completion_t *uct)
{
    ++ucs_container_of(uct, rc_completion_t, uct)->num_calls;
}

void rc_completion_init(rc_completion_t *comp, int count)
{
    *comp = (rc_completion_t){
            .uct = {.func = on_completion, .count = count, .status = UCS_OK}};
}

ucs_status_t rc_put(uct_ep_h ep, CUdeviceptr local, size_t length,
                    uint64_t remote, const uct_rkey_bundle_t *rkey,
                    rc_completion_t *comp)
{
    const uct_iov_t iov = {
            .buffer = (void *)local, .length = length, .count = 1};

    return uct_ep_put_zcopy(ep, &iov, 1, remote, rkey->rkey,
                            (uct_completion_t *)comp);
}

ucs_status_t rc_get(uct_ep_h ep, CUdeviceptr local, size_t length,
                    uint64_t remote, const uct_rkey_bundle_t *rkey,
                    rc_completion_t *comp)
{
    const uct_iov_t iov = {
            .buffer = (void *)local, .length = length, .count = 1};

    return uct_ep_get_zcopy(ep, &iov, 1, remote, rkey->rkey,
                            (uct_completion_t *)comp);
}
