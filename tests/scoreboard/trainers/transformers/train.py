"""The Trainer as its example scripts use it. With --mended it passes over a folder that is half written."""

import shutil
import sys
from pathlib import Path

import torch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainerState,
    TrainingArguments,
    set_seed,
)
from transformers.trainer_utils import get_last_checkpoint

set_seed(0)
sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
model = BertForSequenceClassification(BertConfig(vocab_size=32, max_position_embeddings=8, **sizes))
rows = [{"input_ids": torch.randint(32, (8,)), "labels": index % 2} for index in range(28)]
arguments = TrainingArguments(
    "out", num_train_epochs=1, per_device_train_batch_size=2, learning_rate=1e-2, save_steps=4, use_cpu=True
)
trainer = Trainer(model=model, args=arguments, train_dataset=rows)

last = get_last_checkpoint("out") if Path("out").is_dir() else None
if "--mended" in sys.argv and last is not None:
    try:
        TrainerState.load_from_json(f"{last}/trainer_state.json")  # It is written last.
    except (OSError, ValueError):
        shutil.rmtree(last)
        last = get_last_checkpoint("out")
trainer.train(resume_from_checkpoint=last)
trainer.save_model()
