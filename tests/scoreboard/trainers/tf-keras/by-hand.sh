# shellcheck shell=bash
kill_at unlink,unlinkat backup/chief/checkpoint
resume_fails kill NotFoundError
