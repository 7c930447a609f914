# Three ranks must train what one process does, whatever the optimizer and however an epoch ends. Of the 66
# samples, the last batch has two, so one rank has none.
matrix:
  optimizer: [sgd, adagrad, adam]
  iteration: {dataset: [], fixed-steps: [--steps-per-epoch, 2]}
  norm: [none, sync]
  fault: {none: [], kill: [{do: kill, target: worker-1, when: {step: 5}}]}
skip:
  - iteration: dataset
    norm: sync
    optimizer: adam
    because: normalising two samples leaves gradients that are mostly rounding error, which Adam scales up to full steps
roles:
  worker:
    count: 3
    command: [derail-trainer, --samples, 66, --dropout, 0, --optimizer, $matrix.optimizer, --batch-norm, $matrix.norm,
              $matrix.iteration]
baseline: {count: 1}
checkpoints: ckpt
restart: group
faults: $matrix.fault
expect:
  same_as_baseline: [model.safetensors]   # and each step's loss and accuracy
  tolerance: 1e-3
  ranks_agree: true
