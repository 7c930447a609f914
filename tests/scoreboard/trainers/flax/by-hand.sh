# shellcheck shell=bash
list_syncs
lose_data_of checkpoints/9/default/_METADATA _METADATA
resume_fails power-loss Error
