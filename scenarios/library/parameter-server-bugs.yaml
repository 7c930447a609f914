# Each check of parameter-server.yaml, with a planted bug that it has to catch.
matrix:
  bug:
    forget-sparse: {name: forget-sparse, mode: sync, do: kill, exact: [out/whole], findings: [diverged]}
    lose-gradients: {name: lose-gradients, mode: async, do: kill, findings: [expectation]}
    no-deadline: {name: no-deadline, mode: sync, do: freeze, findings: [expectation]}
setup: [derail-ps generate]
roles:
  ps:
    count: 2
    service: true
    command: [derail-ps, serve, --mode, $matrix.bug.mode]
  trainer:
    count: 2
    command: [derail-ps, train, --deadline, 2000, --export, out, --mode, $matrix.bug.mode, --bug, $matrix.bug.name]
checkpoints: ckpt
restart: group
hang_timeout: 5s
faults:
  - {do: $matrix.bug.do, target: ps-0, when: {step: 15}}
expect:
  peers_exit_within: 4s
  same_as_baseline: $matrix.bug.exact
  values: [{name: accuracy, above: 0.85}]
  findings: $matrix.bug.findings
