/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "serve.h"
#include "settings.h"

#include <tools/perf/check/steps.h>
#include <tools/perf/control/controller.h>
#include <tools/perf/lib/wire.h>

#include <stdlib.h>

int main(int argc, char **argv)
{
    static perf_setting_t settings[PERF_MAX_OPTIONS];
    const char *host = perf_settings_read(argc, argv, settings);
    int status       = EXIT_SUCCESS;
    perf_options_t options;

    if (settings[PERF_OPT_HELP].is_given) {
        perf_print_usage();
        return EXIT_SUCCESS;
    } else if (settings[PERF_OPT_VERSION].is_given) {
        puts(PERF_PROGRAM " (" PACKAGE_NAME ") " PACKAGE_VERSION);
        return EXIT_SUCCESS;
    }

    perf_plan(settings, host, &options);
    if (options.check) {
        status = perf_check_main(&options) ? EXIT_SUCCESS : EXIT_FAILURE;
    } else if (options.is_server) {
        perf_serve(perf_wire_accept(options.bind_address, options.port,
                                    options.family),
                   &options);
    } else if (options.rank_fd >= 0) {
        perf_serve(options.rank_fd, &options);
    } else {
        perf_controller_main(&options);
    }

    free(options.cases);
    return status;
}
