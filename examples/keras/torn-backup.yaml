# BackupAndRestore writes the weights and then the epoch's number, each in place. After a kill between the two,
# the job trains one epoch twice and exits 0.
roles:
  worker:
    command: [python, train.py]
network: private
checkpoints: ckpt
progress: 'step (?P<step>\d+) loss (?P<loss>\S+)'
restart: group
faults:
  - {do: kill, when: {file: {op: create, path: ckpt/training_metadata.json, nth: 2}}}
expect:
  same_as_baseline: [final.keras]
  findings: [diverged]
