# Two servers and two trainers. A synchronous job must repeat its baseline exactly. The others have no fixed order
# of updates, and are judged by what they learn.
matrix:
  mode:
    sync: {flags: [--mode, sync], exact: [out/whole]}
    half-async: {flags: [--mode, half-async]}
    async: {flags: [--mode, async, --queue, 4, --merge, 3]}
  data: {in-memory: [], streamed: [--stream]}
  fault:
    none: {}
    server-killed: {faults: [{do: kill, target: ps-1, when: {step: 25}}], deadline: 4s}
    trainer-killed: {faults: [{do: kill, target: trainer-1, when: {step: 25}}], deadline: 4s}
    server-frozen: {faults: [{do: freeze, target: ps-0, when: {step: 25}}], deadline: 5s}
    trainer-frozen: {faults: [{do: freeze, target: trainer-1, when: {step: 25}}], deadline: 4s}
skip:
  - {data: streamed, fault: [server-frozen, trainer-frozen], because: 'a freeze costs a deadline, and ends as a kill does for the reader'}
setup: [derail-ps generate]
roles:
  ps:
    count: 2
    service: true
    command: [derail-ps, serve, $matrix.mode.flags]
  trainer:
    count: 2
    command: [derail-ps, train, --deadline, 2000, --export, out, $matrix.mode.flags, $matrix.data]
checkpoints: ckpt
restart: group
faults: $matrix.fault.faults
expect:
  peers_exit_within: $matrix.fault.deadline
  same_as_baseline: $matrix.mode.exact
  values: [{name: accuracy, above: 0.85}]
