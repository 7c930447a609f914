# shellcheck shell=bash
kill_at /^rename '' 3
resume_differs kill "import torch; print([w.tolist() for w in torch.load('checkpoints/checkpoint_4.pt', weights_only=False)['model'].values()])"

list_syncs
folder_is_never_synced checkpoints
lose_data_of checkpoints/checkpoint_4.pt
resume_fails power-loss EOFError
