# The same job, except that it does not restore its optimizer. It finishes and exits with 0, with other
# weights. Remove `findings` to see the scenario fail.
roles:
  worker:
    count: 2
    command: [python3, train.py, --forget-optimizer]
network: private
checkpoints: ckpt
progress: 'step (?P<step>\d+) loss (?P<loss>\S+)'
restart: group
faults:
  - {do: segfault, target: worker-1, when: {step: 19}}
expect:
  same_as_baseline: [final.pt]
  findings: [diverged]
