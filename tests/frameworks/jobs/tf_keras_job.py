"""Keras 2 on TensorFlow. It saves its weights after each epoch, and not its optimizer."""

import os
from pathlib import Path

import numpy as np
import tf_keras as keras

LAST = Path("ckpt/last.npz")

keras.utils.set_random_seed(0)
inputs = np.random.default_rng(0).normal(size=(16, 4))
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(8, "tanh"), keras.layers.Dense(1)])
model.compile(keras.optimizers.Adam(0.05), "mse")
model.optimizer.build(model.trainable_variables)
LAST.parent.mkdir(exist_ok=True)
start = 0
if LAST.exists():
    start, *weights = np.load(LAST).values()
    model.set_weights(weights)


def save(epoch, _logs):
    np.savez("ckpt/next.npz", epoch + 1, *model.get_weights())
    os.replace("ckpt/next.npz", LAST)


model.fit(
    inputs,
    np.sin(inputs.sum(1)),
    batch_size=4,
    epochs=3,
    initial_epoch=int(start),
    shuffle=False,
    verbose=0,
    callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=save)],
)
np.savez("final.npz", *model.get_weights())
