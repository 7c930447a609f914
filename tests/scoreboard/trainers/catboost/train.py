"""CatBoost with `save_snapshot`, after every tree.

The model is exported as JSON. The binary format holds a time, which derail cannot tell from the trees.
"""

import numpy as np
from catboost import CatBoostRegressor

inputs = np.random.default_rng(0).normal(size=(64, 4))
model = CatBoostRegressor(iterations=6, depth=3, random_seed=0)
model.fit(inputs, inputs.sum(axis=1), save_snapshot=True, snapshot_file="snapshot", snapshot_interval=0)
model.save_model("model.json", format="json")
