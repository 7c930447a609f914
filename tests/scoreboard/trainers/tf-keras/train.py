"""tf-keras with `BackupAndRestore`, on one worker. With --mended it keeps a synced copy of each backup."""

import shutil
import sys
from pathlib import Path

import durable
import numpy as np
import tf_keras as keras


class SyncedBackup(keras.callbacks.BackupAndRestore):
    def on_train_begin(self, logs=None):
        shutil.rmtree(self.backup_dir, ignore_errors=True)
        if kept := sorted(Path("kept").glob("epoch-*")):
            shutil.copytree(kept[-1], self.backup_dir)
        super().on_train_begin(logs)

    def on_epoch_end(self, epoch, logs=None):
        super().on_epoch_end(epoch, logs)
        shutil.rmtree("kept/part", ignore_errors=True)
        shutil.copytree(self.backup_dir, "kept/part")
        durable.rename("kept/part", f"kept/epoch-{epoch:03}")


keras.utils.set_random_seed(0)
inputs = np.random.default_rng(0).normal(size=(32, 8)).astype("float32")
model = keras.Sequential([keras.layers.Dense(4, activation="tanh", input_shape=(8,)), keras.layers.Dense(1)])
model.compile(optimizer="adam", loss="mse")
backup = (SyncedBackup if "--mended" in sys.argv else keras.callbacks.BackupAndRestore)("backup")
model.fit(inputs, inputs.sum(axis=1), batch_size=8, epochs=4, shuffle=False, callbacks=[backup])
model.save("model.keras")
