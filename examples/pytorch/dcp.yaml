# A rank dies between writing its shard and the save's metadata. The job has to pass over that folder.
roles:
  worker:
    count: 2
    command: [python, dcp.py]
network: private
checkpoints: ckpt
progress: 'step (?P<step>\d+) loss (?P<loss>\S+)'
restart: group
faults:
  - {do: kill, target: worker-0, when: {file: {op: rename, path: 'ckpt/*/.metadata', nth: 2}}}
expect:
  same_as_baseline: [final.npz]
  resumed_at: 4
