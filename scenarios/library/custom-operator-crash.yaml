# A crash inside an operator that was loaded at run time has a named stack.
roles:
  worker:
    command: [derail-trainer, --operator, libderail-relu.so]
env: {RELU_BUG: crash}
expect:
  outcome: failed
  crashes: [{signal: SIGSEGV, stack: [read_leak, relu, Activation::apply, train_step]}]
