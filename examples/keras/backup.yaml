# BackupAndRestore brings a model back exactly, unless it draws random numbers: their state is not in the backup.
matrix:
  model:
    plain: {dropout: 0}
    with-dropout: {dropout: 0.2, findings: [diverged]}
roles:
  worker:
    command: [python, train.py, --dropout, $matrix.model.dropout]
network: private
checkpoints: ckpt
progress: 'step (?P<step>\d+) loss (?P<loss>\S+)'
restart: group
faults:
  - {do: kill, when: {file: {op: create, path: ckpt/latest.weights.h5, nth: 2}}}
expect:
  same_as_baseline: [final.keras]
  resumed_at: 1
  findings: $matrix.model.findings
