# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The Trainer of Lightning, which takes as many GPUs as PyTorch counts."""

import os

import lightning
import torch
import workload


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = workload.Model()

    def training_step(self, batch):
        loss = self.model(**batch)["loss"]
        self.log("loss", loss, sync_dist=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), workload.RATE)

    def on_train_end(self):
        workload.report(self.model, self.device, self.local_rank == 0)


ranks = int(os.environ["WORLD_SIZE"])
trainer = lightning.Trainer(
    devices="auto" if torch.cuda.is_available() else ranks,
    max_steps=workload.STEPS,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
loader = torch.utils.data.DataLoader(workload.dataset(), workload.SAMPLES // ranks)
trainer.fit(Module(), loader)
