# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""A training loop of accelerate's, with a DataLoader that has a worker."""

import torch
import workload
from accelerate import Accelerator

accelerator = Accelerator()
model = workload.Model()
optimizer = torch.optim.SGD(model.parameters(), workload.RATE)
loader = torch.utils.data.DataLoader(
    workload.dataset(),
    batch_size=workload.SAMPLES // accelerator.num_processes,
    num_workers=1,
    persistent_workers=True,
    pin_memory=True,
)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)

for _ in range(workload.STEPS):
    for batch in loader:
        optimizer.zero_grad()
        accelerator.backward(model(**batch)["loss"])
        optimizer.step()
accelerator.wait_for_everyone()
workload.report(model, accelerator.device, accelerator.is_local_main_process)
accelerator.end_training()
