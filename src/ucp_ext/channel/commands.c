/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "commands.h"

#include <common/copy_kernel.h>
#include <ucs/sys/math.h>

#include <string.h>

#define UCP_EXT_BATCH_SIZE 32

/* Some blocks check in host memory whether they may copy, which is slow. So a
 * long copy uses longer blocks, but none so long that it would delay an
 * abort. */
#define UCP_EXT_COPY_BLOCKS     512
#define UCP_EXT_MAX_BLOCK_TILES 32

#define UCP_EXT_FLAG(_name) offsetof(ucp_ext_flags_t, _name)

/* Batches writes and waits into one driver call. Does nothing after an
 * error. */
typedef struct {
    CUstream stream;
    ucs_status_t status;
    unsigned count;
    CUstreamBatchMemOpParams items[UCP_EXT_BATCH_SIZE];
} ucp_ext_batch_t;

static CUdeviceptr ucp_ext_commands_flags(const ucp_ext_transfer_t *transfer)
{
    return transfer->channel->control + offsetof(ucp_ext_control_t, flags) +
           (transfer->flags_slot * sizeof(ucp_ext_flags_t));
}

static void ucp_ext_batch_flush(ucp_ext_batch_t *batch)
{
    if ((batch->status == UCS_OK) && (batch->count > 0)) {
        batch->status = UCX_CUDA_CALL(cuStreamBatchMemOp, batch->stream,
                                      batch->count, batch->items, 0);
    }
    batch->count = 0;
}

static CUstreamBatchMemOpParams *ucp_ext_batch_add(ucp_ext_batch_t *batch)
{
    if (batch->count == UCP_EXT_BATCH_SIZE) {
        ucp_ext_batch_flush(batch);
    }
    return memset(&batch->items[batch->count++], 0, sizeof(batch->items[0]));
}

static void ucp_ext_batch_store(ucp_ext_batch_t *batch, CUdeviceptr address,
                                uint32_t value)
{
    CUstreamBatchMemOpParams *item = ucp_ext_batch_add(batch);

    item->writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
    item->writeValue.address   = address;
    item->writeValue.value     = value;
    item->writeValue.flags     = CU_STREAM_WRITE_VALUE_DEFAULT;
}

static void ucp_ext_batch_write(ucp_ext_batch_t *batch,
                                const ucp_ext_transfer_t *transfer, size_t flag,
                                uint32_t value)
{
    ucp_ext_batch_store(batch, ucp_ext_commands_flags(transfer) + flag, value);
}

static void ucp_ext_batch_wait(ucp_ext_batch_t *batch,
                               const ucp_ext_transfer_t *transfer, size_t flag)
{
    CUstreamBatchMemOpParams *item = ucp_ext_batch_add(batch);

    item->waitValue.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
    item->waitValue.address   = ucp_ext_commands_flags(transfer) + flag;
    item->waitValue.value     = transfer->value;
    item->waitValue.flags     = CU_STREAM_WAIT_VALUE_EQ;
}

static void ucp_ext_batch_copy(ucp_ext_batch_t *batch,
                               ucp_ext_transfer_t *transfer)
{
    ucp_ext_channel_h channel = transfer->channel;
    const size_t last_byte = (transfer->length > 0) ? transfer->length - 1 : 0;
    const size_t tiles     = (last_byte / UCX_CUDA_COPY_TILE /
                          UCP_EXT_COPY_BLOCKS) +
                         1;
    ucp_ext_copy_t copy = {
            .dst = transfer->is_send ? transfer->peer_buffer : transfer->buffer,
            .src = transfer->is_send ? transfer->buffer : transfer->peer_buffer,
            .length = transfer->length,
            .health = channel->control + offsetof(ucp_ext_control_t, health),
            .flags  = ucp_ext_commands_flags(transfer),
            .blocks_done = channel->blocks_done +
                           (ucp_ext_transfer_slot(transfer) * sizeof(uint32_t)),
            .block_length = ucs_min(tiles, UCP_EXT_MAX_BLOCK_TILES) *
                            UCX_CUDA_COPY_TILE,
            .value = transfer->value};
    void *params[] = {&copy};

    /* Clear on the user's stream, as a stream of our own could get stuck behind
     * a waiting one. A persistent transfer clears every time, since a captured
     * command may never run. */
    if (!transfer->has_counter) {
        ucp_ext_batch_store(batch, copy.blocks_done, 0);
        transfer->has_counter = !ucp_ext_transfer_is_persistent(transfer);
    }

    ucp_ext_batch_wait(batch, transfer, UCP_EXT_FLAG(ready));
    ucp_ext_batch_flush(batch);
    if (batch->status == UCS_OK) {
        batch->status = UCX_CUDA_CALL(cuLaunchKernel, channel->gpu->copy,
                                      (last_byte / copy.block_length) + 1, 1, 1,
                                      UCX_CUDA_COPY_THREADS, 1, 1, 0,
                                      batch->stream, params, NULL);
    }
}

/* Enqueues all `ready` writes, then all copies, then all waits for `done`. So
 * two groups that hold each other's halves cannot deadlock. */
ucs_status_t ucp_ext_commands_enqueue(ucp_ext_transfer_t *const *transfers,
                                      unsigned count, CUstream stream)
{
    ucp_ext_batch_t batch;

    batch.stream = stream;
    batch.status = UCS_OK;
    batch.count  = 0;

    for (unsigned i = 0; i < count; ++i) {
        if (!transfers[i]->is_copier) {
            ucp_ext_batch_write(&batch, transfers[i], UCP_EXT_FLAG(ready),
                                transfers[i]->value);
        }
    }

    for (unsigned i = 0; i < count; ++i) {
        if (transfers[i]->is_copier) {
            ucp_ext_batch_copy(&batch, transfers[i]);
        }
    }

    for (unsigned i = 0; i < count; ++i) {
        if (transfers[i]->is_copier) {
            continue;
        }

        ucp_ext_batch_wait(&batch, transfers[i], UCP_EXT_FLAG(done));
        if (ucp_ext_transfer_is_persistent(transfers[i])) {
            ucp_ext_batch_write(&batch, transfers[i], UCP_EXT_FLAG(done), 0);
        } else {
            ucp_ext_batch_write(&batch, transfers[i],
                                UCP_EXT_FLAG(owner_passed),
                                transfers[i]->value);
        }
    }

    ucp_ext_batch_flush(&batch);
    return batch.status;
}
