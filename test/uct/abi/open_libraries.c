/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Opens each library with local scope, and runs the last one's main function */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int (*run)(void) = NULL;

    for (int i = 1; i < argc; ++i) {
        void *library = dlopen(argv[i], RTLD_NOW);

        if (library == NULL) {
            puts(dlerror());
            return EXIT_FAILURE;
        }
        run = dlsym(library, "main");
    }

    return (run != NULL) ? run() : EXIT_FAILURE;
}
