# Every kind of save is loaded again by fresh servers. The base with the patch, and the dense part with the sparse
# table, must each give the whole model. The cache alone must give most of its accuracy.
matrix:
  load:
    whole: {folders: [out/whole], check: &same derail checkpoint diff out/whole again/whole}
    parts: {folders: [out/dense, out/table], check: *same}
    patch: {folders: [out/base, out/patch], check: *same}
    cache: {folders: [out/dense, out/cache], check: derail checkpoint diff out/cache again/cache}
    short-patch: {folders: [out/base, out/patch], check: *same, flags: [--bug, short-patch], findings: [bad-exit]}
  fault: {none: [], server-killed: [{do: kill, target: ps-1, when: {step: 25}}]}
skip:
  - {load: short-patch, fault: server-killed, because: the bug shows without a fault}
setup: [derail-ps generate]
roles:
  ps: {count: 2, service: true, command: [derail-ps, serve]}
  trainer: {count: 2, command: [derail-ps, train, --export, out, $matrix.load.flags]}
then:
  - roles:
      reloaded: {count: 2, service: true, command: [derail-ps, serve], env: &servers {DERAIL_PS_ROLE: reloaded}}
      evaluator: {command: [derail-ps, train, --steps, 0, --export, again, --load, $matrix.load.folders], env: *servers}
  - $matrix.load.check
checkpoints: ckpt
restart: group
faults: $matrix.fault
expect:
  values: [{name: accuracy, task: evaluator, above: 0.75}]
  findings: $matrix.load.findings
