/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_MODULE_H_
#define UCP_EXT_MODULE_H_

/* Finds cuda_rc's module, which the library does not need */

/* NULL unless the process has loaded the module, which then never unloads */
void *ucp_ext_module_find(const char *symbol);

/* Offers cuda_rc to each loaded UCX, if it is loaded or installed with us */
void ucp_ext_module_attach(void);

#endif
