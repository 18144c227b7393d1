/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_NAMES_H_
#define PERF_NAMES_H_

/*
 * UCX's lists of names, as in UCX_TLS and UCX_MODULES: "all", those that are
 * allowed, or "^" and those that are not. Commas separate them.
 */

#define PERF_NAMES_MAX 1024
#define PERF_NAMES_ALL "all"

/* Whether the name is written in the list, be it to allow or to exclude it */
int perf_names_contain(const char *list, const char *name);

int perf_names_allow(const char *list, const char *name);

/* Change the list as little as it takes to allow the name */
void perf_names_add(char list[PERF_NAMES_MAX], const char *name);

#endif
