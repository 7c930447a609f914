"""A linear regression, trained by SGD with momentum. docs/tutorial.md finds and fixes its recovery bugs."""

import os

import numpy as np

CHECKPOINT = "ckpt/state.npz"

rng = np.random.default_rng(0)
inputs = rng.normal(size=(14, 32, 8))  # One batch for each step.
targets = inputs @ rng.normal(size=8)

step, weights, momentum = 0, np.zeros(8), np.zeros(8)
os.makedirs("ckpt", exist_ok=True)
if os.path.exists(CHECKPOINT):
    saved = np.load(CHECKPOINT)
    step, weights = int(saved["step"]), saved["weights"]

while step < len(inputs):
    error = inputs[step] @ weights - targets[step]
    momentum = 0.5 * momentum + inputs[step].T @ error / len(error)
    weights = weights - 0.1 * momentum
    step += 1
    print(f"step {step} loss {np.mean(error**2):.4f}")
    if step % 4 == 0:
        with open(CHECKPOINT, "wb") as file:
            np.savez(file, step=step, weights=weights)

np.savez("model.npz", weights=weights)
