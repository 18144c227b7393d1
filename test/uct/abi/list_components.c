/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Prints the names of UCT's components, for check_loading.sh */

#include <uct/api/uct.h>

#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
    uct_component_h *components;
    unsigned count;

    if (uct_query_components(&components, &count) != UCS_OK) {
        return EXIT_FAILURE;
    }

    for (unsigned i = 0; i < count; ++i) {
        if (uct_component_query(components[i], &attr) == UCS_OK) {
            puts(attr.name);
        }
    }

    uct_release_component_list(components);
    return EXIT_SUCCESS;
}
