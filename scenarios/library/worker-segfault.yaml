# A worker segfaults in the middle of the third epoch. The job has to come back from its backup of step 20
# and end with the very weights that it would have had anyway. `./dev demo` runs this.
roles:
  worker:
    count: 2
    command: [derail-trainer, --save-every, 4]   # 4 epochs of 8 steps
checkpoints: ckpt
restart: group
faults:
  - {do: segfault, target: worker-1, when: {step: 22}}
expect:
  crashes: [{task: worker-1, signal: SIGSEGV, stack: [train_step, fit, main]}]
  resumed_at: 20
  same_as_baseline: [model.safetensors]
  files: {absent: [ckpt/backup]}
