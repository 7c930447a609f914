"""tf-keras with `BackupAndRestore`, on one worker. With --mended the backup is kept."""

import sys

import numpy as np
import tf_keras as keras

keras.utils.set_random_seed(0)
inputs = np.random.default_rng(0).normal(size=(32, 8)).astype("float32")
model = keras.Sequential([keras.layers.Dense(4, activation="tanh", input_shape=(8,)), keras.layers.Dense(1)])
model.compile(optimizer="adam", loss="mse")
backup = keras.callbacks.BackupAndRestore("backup", delete_checkpoint="--mended" not in sys.argv)
model.fit(inputs, inputs.sum(axis=1), batch_size=8, epochs=4, shuffle=False, callbacks=[backup])
model.save("model.keras")
