/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Stands in for the libuct of a second UCX, which has no components */

#include <uct/api/uct.h>

ucs_status_t uct_query_components(uct_component_h **components_p,
                                  unsigned *count_p)
{
    *components_p = NULL;
    *count_p      = 0;
    return UCS_OK;
}

ucs_status_t uct_component_query(uct_component_h component,
                                 uct_component_attr_t *attr)
{
    return UCS_ERR_INVALID_PARAM;
}

void uct_release_component_list(uct_component_h *components)
{
}
