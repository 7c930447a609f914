# ReLU from a shared library must give each rank exactly the losses and activations of the built-in one, in
# training and then in evaluation. The baseline has no OPERATOR.
matrix:
  case:
    plain: {}
    killed: {faults: [{do: segfault, target: worker-1, when: {step: 13}}]}
    leaks: {bug: leak, findings: [diverged]}
roles:
  worker:
    count: 2
    command: [derail-trainer, --record, train]
then:
  - {name: evaluator, count: 2, command: [derail-trainer, --evaluate, --record, evaluate]}
inherit_env: [PATH]
env: {TRAINER_OPERATOR: libderail-relu.so, RELU_BUG: $matrix.case.bug}
baseline: {env: {TRAINER_OPERATOR: ''}}
checkpoints: ckpt
restart: group
faults: $matrix.case.faults
expect:
  same_as_baseline: ['train-{rank}.npz', 'evaluate-{rank}.npz']
  findings: $matrix.case.findings
