/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Stands in for a module of another UCX version: it loads, and stays out */

const char foreign_module_purpose[] = "registers nothing";
