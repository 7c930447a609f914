"""Keras 3 with `BackupAndRestore`."""

import os

os.environ["KERAS_BACKEND"] = "torch"

import keras  # noqa: E402
import numpy as np  # noqa: E402

keras.utils.set_random_seed(0)
inputs = np.random.default_rng(0).normal(size=(32, 8)).astype("float32")
model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(4, activation="tanh"), keras.layers.Dense(1)])
model.compile(optimizer="adam", loss="mse")
backup = keras.callbacks.BackupAndRestore("backup")
model.fit(inputs, inputs.sum(axis=1), batch_size=8, epochs=4, callbacks=[backup])
model.save("model.keras")
