# shellcheck shell=bash
kill_at write,writev checkpoints/transe.pt
resume_fails kill EOFError
