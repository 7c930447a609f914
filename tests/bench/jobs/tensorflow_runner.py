"""Times TensorFlow's runner on four tasks: Benchmark.test_start or Benchmark.test_pool_call."""

import shlex
import statistics
import sys
import time
from pathlib import Path

import tensorflow as tf
from tensorflow.python.distribute import multi_process_runner

CLUSTER = {"worker": ["127.0.0.1:0"] * 4}


def one():
    return 1


class Benchmark(tf.test.TestCase):
    def measure(self, repeats, run):
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            self.assertEqual(run(), [1] * 4)
            times.append(time.perf_counter() - start)
        print("seconds", statistics.median(times))

    def test_start(self):
        self.measure(3, lambda: multi_process_runner.run(one, CLUSTER).return_value)

    def test_pool_call(self):
        pool = multi_process_runner.MultiProcessPoolRunner(CLUSTER)
        self.measure(2000, lambda: pool.run(one))


if __name__ == "__main__":
    # TensorFlow starts its workers by executing argv[0], which under Bazel is such a wrapper.
    wrapper = Path(sys.executable).with_name("tensorflow-runner")
    if not wrapper.exists():
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, __file__])} "$@"\n')
        wrapper.chmod(0o755)
    sys.argv[0] = str(wrapper)
    multi_process_runner.test_main()
