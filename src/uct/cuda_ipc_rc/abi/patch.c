/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "patch.h"

#include <common/libraries.h>

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* UCM blocks a function for this long while it patches it. Its default of 50 ms
 * would add up to over a second. */
#define UCT_CUDA_RC_GRACE_SETTING "BISTRO_GRACE_DURATION"
#define UCT_CUDA_RC_GRACE         "1ms"

static ucs_config_field_t *uct_cuda_rc_ucm_fields(const uct_cuda_rc_ucx_t *ucx)
{
    ucs_config_global_list_entry_t *entry;

    ucs_list_for_each (entry, ucx->ucs_config_global_list, list) {
        if (strcmp(entry->name, "UCM") == 0) {
            return entry->table;
        }
    }

    return NULL;
}

ucs_status_t uct_cuda_rc_patch_code(const uct_cuda_rc_ucx_t *ucx, void *library,
                                    const uct_cuda_rc_patch_t *patches,
                                    size_t count)
{
    ucs_status_t (*patch)(void *, void *, const char *, void *,
                          void *) = dlsym(ucx->libuct, "ucm_bistro_patch");
    __typeof__(ucs_config_parser_get_value) *get = dlsym(
            ucx->libuct, "ucs_config_parser_get_value");
    __typeof__(ucs_config_parser_set_value) *set = dlsym(
            ucx->libuct, "ucs_config_parser_set_value");
    void *options              = dlsym(ucx->data_scope, "ucm_global_opts");
    ucs_config_field_t *fields = uct_cuda_rc_ucm_fields(ucx);
    ucs_status_t status        = UCS_OK;
    char modes[64], grace[64];
    int has_grace;

    if ((patch == NULL) || (fields == NULL) ||
        (get(options, fields, "CUDA_HOOK_MODE", modes, sizeof(modes)) !=
         UCS_OK) ||
        (strstr(modes, "bistro") == NULL)) {
        return UCS_ERR_UNSUPPORTED;
    }

    has_grace = (get(options, fields, UCT_CUDA_RC_GRACE_SETTING, grace,
                     sizeof(grace)) == UCS_OK) &&
                (set(options, fields, NULL, UCT_CUDA_RC_GRACE_SETTING,
                     UCT_CUDA_RC_GRACE) == UCS_OK);
    for (size_t i = 0; (i < count) && (status == UCS_OK); ++i) {
        void *function = dlsym(library, patches[i].name);

        if (function != NULL) {
            status = patch(function, patches[i].hook, patches[i].name,
                           patches[i].real_p, NULL);
        }
    }

    if (has_grace) {
        (void)set(options, fields, NULL, UCT_CUDA_RC_GRACE_SETTING, grace);
    }
    return status;
}

ucs_status_t uct_cuda_rc_patch_calls(const void *address,
                                     const uct_cuda_rc_patch_t *patch)
{
    void **entry = ucx_cuda_library_got_entry(address, patch->name);
    Dl_info info;
    void *real;

    if ((entry == NULL) || !dladdr(address, &info)) {
        return UCS_ERR_NO_ELEM;
    }

    real = dlsym(dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD), patch->name);
    if ((real == NULL) ||
        (mprotect((char *)entry - ((uintptr_t)entry % getpagesize()), 1,
                  PROT_READ | PROT_WRITE) != 0)) {
        return UCS_ERR_NO_ELEM;
    }

    *(void **)patch->real_p = real;
    __atomic_store_n(entry, patch->hook, __ATOMIC_RELEASE);
    return UCS_OK;
}
