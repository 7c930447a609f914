# shellcheck shell=bash
kill_at openat out/epoch_1/optimizer.bin
resume_fails kill optimizer.bin

# load_state goes on without the generators if their file does not load.
kill_at write,writev out/epoch_1/random_states_0.pkl
resume_differs kill "print(open('out/final/model.safetensors', 'rb').read())"
