# derail's callback reports the steps, so the fault fires exactly in step 6 and no pattern is needed.
roles:
  worker:
    command: [python, train.py]
network: private
checkpoints: ckpt
restart: group
faults:
  - {do: segfault, when: {step: 6}}
expect:
  crashes: [{stack: [on_log, main]}]
  same_as_baseline: [final/model.safetensors]
  resumed_at: 4
