# shellcheck shell=bash
kill_at openat work_dir/epoch_3.pth
resume_fails kill UnpicklingError
