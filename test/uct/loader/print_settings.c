/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Prints the settings that UCP reads first, for check_modes.sh. An argument
 * replaces the list of transports, as a program may. */

#include <ucp/api/ucp.h>

#include <stdlib.h>

int main(int argc, char **argv)
{
    ucs_status_t status;
    ucp_config_t *config;

    if (ucp_config_read(NULL, NULL, &config) != UCS_OK) {
        return EXIT_FAILURE;
    }

    status = (argc > 1) ? ucp_config_modify(config, "TLS", argv[1]) : UCS_OK;
    ucp_config_print(config, stdout, NULL, UCS_CONFIG_PRINT_CONFIG);
    ucp_config_release(config);
    return (status == UCS_OK) ? EXIT_SUCCESS : EXIT_FAILURE;
}
