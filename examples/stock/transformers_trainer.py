"""The Transformers Trainer as its own example scripts use it, on a tiny model and made-up data.

A kill amid a save leaves a half-written folder, which `get_last_checkpoint` picks. With --complete-only the
job passes over it. With --model-only it saves no optimizer.
"""

import argparse
import shutil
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

parser = argparse.ArgumentParser()
parser.add_argument("--complete-only", action="store_true")
parser.add_argument("--model-only", action="store_true")
options = parser.parse_args()


def is_complete(folder: str) -> bool:
    """The Trainer writes its own state last."""
    try:
        TrainerState.load_from_json(f"{folder}/trainer_state.json")
    except (OSError, ValueError):
        return False
    return True


set_seed(0)
config = BertConfig(
    vocab_size=32,
    hidden_size=8,
    num_hidden_layers=1,
    num_attention_heads=1,
    intermediate_size=8,
    max_position_embeddings=8,
)
rows = [{"input_ids": torch.randint(32, (8,)), "labels": index % 2} for index in range(28)]
arguments = TrainingArguments(
    output_dir="out",
    num_train_epochs=1,
    per_device_train_batch_size=2,
    learning_rate=1e-2,
    logging_steps=2,
    save_steps=4,
    save_only_model=options.model_only,
    use_cpu=True,
)
trainer = Trainer(model=BertForSequenceClassification(config), args=arguments, train_dataset=rows)

last = get_last_checkpoint("out") if Path("out").is_dir() else None
while options.complete_only and last is not None and not is_complete(last):
    shutil.rmtree(last)
    last = get_last_checkpoint("out")
trainer.train(resume_from_checkpoint=last)
trainer.save_model()
