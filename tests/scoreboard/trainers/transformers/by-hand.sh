# shellcheck shell=bash
kill_at openat out/checkpoint-8/trainer_state.json
resume_fails kill trainer_state.json
