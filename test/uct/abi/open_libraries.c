/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Opens each library, and runs the last one's main function. A library after a
 * plus sign gets global scope, and is not run. */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int (*run)(void) = NULL;

    for (int i = 1; i < argc; ++i) {
        const int is_global = (argv[i][0] == '+');
        void *library       = dlopen(argv[i] + is_global,
                                     RTLD_NOW |
                                             (is_global ? RTLD_GLOBAL : RTLD_LOCAL));

        if (library == NULL) {
            puts(dlerror());
            return EXIT_FAILURE;
        }
        run = is_global ? run : dlsym(library, "main");
    }

    return (run != NULL) ? run() : EXIT_FAILURE;
}
