# shellcheck shell=bash
kill_at write,writev logs/run/checkpoints/epoch_2.pt
resume_fails kill EOFError

kill_at openat ./logs/run/checkpoints/epoch_3.pt
resume_differs kill "import torch; print([w.tolist() for w in torch.load('logs/run/checkpoints/epoch_4.pt', weights_only=False)['state_dict'].values()])"
