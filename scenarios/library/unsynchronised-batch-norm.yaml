# If each rank normalises over its own samples, the job is not what one process would train.
roles:
  worker:
    count: 3
    command: [derail-trainer, --dropout, 0, --batch-norm, local]
baseline: {count: 1}
expect:
  same_as_baseline: [model.safetensors]
  tolerance: 1e-3
  findings: [diverged]
