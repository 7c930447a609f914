# The loss scale doubles after ten good steps, and has to come back from a checkpoint.
matrix:
  case:
    plain: {}
    killed: {faults: &kill [{do: kill, target: worker-1, when: {step: 19}}]}
    forgets-scale: {faults: *kill, flags: [--bug, forget-loss-scale], findings: [diverged]}
roles:
  worker:
    count: 2
    command: [derail-trainer, --mixed-precision, $matrix.case.flags]
checkpoints: ckpt
restart: group
faults: $matrix.case.faults
expect:
  same_as_baseline: [model.safetensors]
  values: [{name: scale, step: 10, equals: 2048}]
  ranks_agree: true
  findings: $matrix.case.findings
