"""XGBoost's `TrainingCheckPoint`. With --mended a callback renames each file into place."""

import sys
from pathlib import Path

import numpy as np
import xgboost as xgb

ROUNDS = 14
inputs = np.random.default_rng(0).normal(size=(64, 4))
data = xgb.DMatrix(inputs, inputs.sum(axis=1))


class SaveAndRename(xgb.callback.TrainingCallback):
    """Passing over a file that does not load is no cure: a torn one can make XGBoost segfault."""

    def after_iteration(self, model, epoch, evals_log):
        if model.num_boosted_rounds() % 4 == 0:
            model.save_model("saving.ubj")
            Path("saving.ubj").rename(f"checkpoints/model_{model.num_boosted_rounds()}.ubj")


Path("checkpoints").mkdir(exist_ok=True)
saver = (
    SaveAndRename() if "--mended" in sys.argv else xgb.callback.TrainingCheckPoint("checkpoints", interval=4)
)
saved = sorted(Path("checkpoints").glob("model_*"), key=lambda path: int(path.stem.split("_")[1]))
booster = xgb.Booster(model_file=saved[-1]) if saved else None
booster = xgb.train(
    {"max_depth": 3, "nthread": 1},
    data,
    ROUNDS - (booster.num_boosted_rounds() if booster else 0),
    evals=[(data, "train")],
    xgb_model=booster,
    callbacks=[saver],
)
booster.save_model("model.json")
