# A bit flips in one rank's weights. Nothing crashes, and only comparing the ranks shows it, with its step.
roles:
  worker:
    count: 3
    command: [derail-trainer, --mixed-precision]
faults:
  - {do: bit-flip, target: worker-2, buffer: updated, when: {step: 12}}
expect:
  ranks_agree: [checksum]
  findings: [ranks-disagree]
