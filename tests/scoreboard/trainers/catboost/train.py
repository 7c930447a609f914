"""CatBoost with `save_snapshot`, after every tree. With --mended the folder is synced after each.

The model is exported as JSON. The binary format holds a time, which derail cannot tell from the trees.
"""

import sys

import durable
import numpy as np
from catboost import CatBoostRegressor


class SyncFolder:
    def after_iteration(self, info):
        durable.sync("catboost_info")
        return True


callbacks = [SyncFolder()] if "--mended" in sys.argv else None
inputs = np.random.default_rng(0).normal(size=(64, 4))
model = CatBoostRegressor(iterations=6, depth=3, random_seed=0)
model.fit(
    inputs,
    inputs.sum(axis=1),
    save_snapshot=True,
    snapshot_file="snapshot",
    snapshot_interval=0,
    callbacks=callbacks,
)
if callbacks:
    durable.sync("catboost_info")
model.save_model("model.json", format="json")
