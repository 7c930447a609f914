# shellcheck shell=bash
kill_at write,writev checkpoints/model_8.ubj
resume_fails kill XGBoostError
