# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""The Trainer of transformers."""

import os
import tempfile

import workload
from transformers import Trainer, TrainingArguments

with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        folder,
        per_device_train_batch_size=workload.SAMPLES // int(os.environ["WORLD_SIZE"]),
        max_steps=workload.STEPS,
        optim="sgd",
        learning_rate=workload.RATE,
        lr_scheduler_type="constant",
        max_grad_norm=0,
        disable_tqdm=True,
    )
    trainer = Trainer(workload.Model(), arguments, train_dataset=workload.dataset())
    trainer.train()
workload.report(trainer.model, arguments.device, trainer.is_local_process_zero())
trainer.accelerator.end_training()
