# shellcheck shell=bash
kill_at write,writev checkpoints/ep2-ba8-rank0.pt
resume_fails kill FileExistsError

afresh && run
resume_fails kill 'No training would occur'
