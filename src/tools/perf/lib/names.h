/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_NAMES_H_
#define PERF_NAMES_H_

/* Lists of names with commas between them, as in UCX_TLS */

#define PERF_NAMES_MAX 1024

int perf_names_contain(const char *list, const char *name);

/* Append it, unless it is there */
void perf_names_add(char list[PERF_NAMES_MAX], const char *name);

/* Take these names out of the list. Returns whether any is left. */
int perf_names_remove(char list[PERF_NAMES_MAX], const char *names);

#endif
