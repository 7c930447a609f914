# Rank 1 of an unmodified two-rank PyTorch job segfaults in the middle of the second epoch. Only rank 0
# prints, so its steps set the fault off.
roles:
  worker:
    count: 2
    command: [python3, train.py]
network: private
checkpoints: ckpt
progress: 'step (?P<step>\d+) loss (?P<loss>\S+)'
restart: group
faults:
  - {do: segfault, target: worker-1, when: {step: 19}}
expect:
  crashes: [{task: worker-1, signal: SIGSEGV}]
  same_as_baseline: [final.pt]
