"""PPO with `CheckpointCallback`."""

from pathlib import Path

import gymnasium
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import CheckpointCallback

TIMESTEPS = 128
environment = gymnasium.make("CartPole-v1")
if saved := sorted(
    Path("checkpoints").glob("ppo_*_steps.zip"), key=lambda path: int(path.stem.split("_")[1])
):
    model = PPO.load(saved[-1], environment)
else:
    model = PPO("MlpPolicy", environment, n_steps=32, batch_size=16, n_epochs=2, seed=0, verbose=1)
saver = CheckpointCallback(save_freq=32, save_path="checkpoints", name_prefix="ppo")
model.learn(TIMESTEPS - model.num_timesteps, callback=saver, reset_num_timesteps=False)
model.save("ppo")
