# shellcheck shell=bash
kill_at write results/run/checkpoint_manager_snapshot.json
resume_fails kill CheckpointManagerInitializationError
