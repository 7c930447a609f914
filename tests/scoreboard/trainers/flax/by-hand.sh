# shellcheck shell=bash
list_syncs
folder_is_never_synced checkpoints
lose_data_of checkpoints/9/default/_METADATA _METADATA
resume_fails power-loss Error
