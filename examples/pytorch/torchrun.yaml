# derail kills one of torchrun's ranks with its DataLoader workers, and leaves the restart to torchrun.
roles:
  launcher:
    command: [torchrun, --nproc-per-node, 2, --max-restarts, 1, --master-addr, 127.0.0.1, loader.py]
network: private
checkpoints: ckpt
progress: 'step (?P<step>\d+) loss (?P<loss>\S+)'
faults:
  - {do: kill, target: rank-1, when: {step: 19}}
expect:
  same_as_baseline: [final.pt]
  resumed_at: 16
