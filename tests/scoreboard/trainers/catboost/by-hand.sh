# shellcheck shell=bash
list_syncs
folder_is_never_synced catboost_info
