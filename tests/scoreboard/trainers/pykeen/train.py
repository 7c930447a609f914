"""PyKEEN's pipeline with regular checkpoints, on made-up triples."""

from pathlib import Path

import numpy as np
from pykeen.pipeline import pipeline
from pykeen.triples import TriplesFactory

rows = [
    (f"e{head}", f"r{relation}", f"e{(head * 3 + relation) % 12}")
    for head in range(12)
    for relation in range(4)
]
training, testing = TriplesFactory.from_labeled_triples(np.array(rows)).split([0.8, 0.2], random_state=0)
result = pipeline(
    training=training,
    testing=testing,
    model="TransE",
    model_kwargs={"embedding_dim": 8},
    training_kwargs={
        "num_epochs": 4,
        "batch_size": 16,
        "checkpoint_name": "transe.pt",
        "checkpoint_directory": Path("checkpoints"),
        "checkpoint_frequency": 0,
    },
    random_seed=0,
)
result.save_to_directory("result")
