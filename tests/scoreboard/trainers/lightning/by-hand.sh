# shellcheck shell=bash
kill_at /^rename '' 5
resume_differs kill "import torch; print([w.tolist() for w in torch.load('checkpoints/epoch=3-step=16.ckpt', weights_only=False)['state_dict'].values()])"

list_syncs
folder_is_never_synced checkpoints
lose_data_of checkpoints/last.ckpt
resume_fails power-loss EOFError
