# shellcheck shell=bash
kill_at write checkpoints/ppo_64_steps.zip
resume_fails kill zip

kill_at openat checkpoints/ppo_96_steps.zip
resume_differs kill "from stable_baselines3 import PPO; print(PPO.load('ppo').policy.parameters_to_vector().tolist())"
