"""XGBoost's `TrainingCheckPoint`. With --mended a file that does not load is passed over."""

import sys
from pathlib import Path

import numpy as np
import xgboost as xgb

ROUNDS = 14
inputs = np.random.default_rng(0).normal(size=(64, 4))
data = xgb.DMatrix(inputs, inputs.sum(axis=1))

Path("checkpoints").mkdir(exist_ok=True)
booster = None
for path in sorted(Path("checkpoints").glob("model_*"), key=lambda path: -int(path.stem.split("_")[1])):
    try:
        booster = xgb.Booster(model_file=path)
        break
    except ValueError:  # An XGBoostError, or a UnicodeDecodeError from its message.
        if "--mended" not in sys.argv:
            raise
booster = xgb.train(
    {"max_depth": 3, "nthread": 1},
    data,
    ROUNDS - (booster.num_boosted_rounds() if booster else 0),
    evals=[(data, "train")],
    xgb_model=booster,
    callbacks=[xgb.callback.TrainingCheckPoint("checkpoints", interval=4)],
)
booster.save_model("model.json")
