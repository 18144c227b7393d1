/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * What is installed as ucx_cuda_perftest. The benchmark links the CUDA driver,
 * so without one it could not even start to say what is wrong.
 */

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    char path[PATH_MAX + sizeof(PERF_BENCHMARK_PATH)] = PERF_BENCHMARK_PATH;
    const char *error                                 = NULL;

    /* This searches, and loads nothing: a driver that is there is no error */
    if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) == NULL) {
        error = dlerror();
    }

    if (error != NULL) {
        fprintf(stderr,
                "Problem   no CUDA driver: %s\n"
                "Fix       install NVIDIA's driver, or add the directory of "
                "its libcuda.so.1 to LD_LIBRARY_PATH; a container must ask for "
                "a GPU\n",
                error);
        return EXIT_FAILURE;
    }

    if (realpath("/proc/self/exe", path) != NULL) {
        memcpy(basename(path), PERF_BENCHMARK_PATH,
               sizeof(PERF_BENCHMARK_PATH));
        execv(path, argv);
    }

    fprintf(stderr, "ucx_cuda_perftest: cannot run %s: %s\n", path,
            strerror(errno));
    return EXIT_FAILURE;
}
