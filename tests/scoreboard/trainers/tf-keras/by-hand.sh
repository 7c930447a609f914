# shellcheck shell=bash
kill_at unlink,unlinkat backup/chief/checkpoint
resume_fails kill NotFoundError

list_syncs
kill_at mkdir backup/chief/ckpt-4_temp
folder_is_never_synced backup/chief
lose_data_of backup/chief/checkpoint
resume_fails power-loss ValueError
