/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_TREE_H_
#define UCT_CUDA_RC_TREE_H_

/* A balanced tree of ranges, which must not overlap within a group. An empty
 * tree is a NULL pointer. */

#include <ucs/sys/compiler_def.h>

#include <search.h>
#include <stdint.h>

typedef struct {
    uint64_t group[2];
    uint64_t base;
    uint64_t size;
} uct_cuda_rc_node_t;

/* Overlapping ranges compare equal, so a search finds any node in a range */
static inline int uct_cuda_rc_node_compare(const void *a, const void *b)
{
    const uct_cuda_rc_node_t *first = a, *second = b;

    for (int i = 0; i < 2; ++i) {
        if (first->group[i] != second->group[i]) {
            return (first->group[i] > second->group[i]) ? 1 : -1;
        }
    }

    return (first->base >= second->base + second->size) -
           (second->base >= first->base + first->size);
}

/* False for lack of memory */
static inline int uct_cuda_rc_tree_add(void **tree, uct_cuda_rc_node_t *node)
{
    return tsearch(node, tree, uct_cuda_rc_node_compare) != NULL;
}

static inline void uct_cuda_rc_tree_remove(void **tree,
                                           const uct_cuda_rc_node_t *node)
{
    tdelete(node, tree, uct_cuda_rc_node_compare);
}

static inline void *uct_cuda_rc_tree_find(void *const *tree,
                                          const uct_cuda_rc_node_t *key,
                                          size_t node_offset)
{
    char **found = tfind(key, tree, uct_cuda_rc_node_compare);

    return (found != NULL) ? (*found - node_offset) : NULL;
}

/* An object whose member `node` overlaps the key, or NULL */
#define UCT_CUDA_RC_TREE_FIND(_tree, _type, _key) \
    ((_type *)uct_cuda_rc_tree_find(_tree, _key, ucs_offsetof(_type, node)))

#endif
