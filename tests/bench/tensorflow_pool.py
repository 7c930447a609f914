"""Prints the median time of one call on TensorFlow's warm pool of four."""

import shlex
import statistics
import sys
import time
from pathlib import Path

import tensorflow as tf
from tensorflow.python.distribute import multi_process_runner


def one():
    return 1


class Benchmark(tf.test.TestCase):
    def test_pool_call(self):
        pool = multi_process_runner.MultiProcessPoolRunner({"worker": ["127.0.0.1:0"] * 4})
        times = []
        for _ in range(2000):
            start = time.perf_counter_ns()
            self.assertEqual(pool.run(one), [1] * 4)
            times.append(time.perf_counter_ns() - start)
        print(f"median {statistics.median(times):.0f} ns")


if __name__ == "__main__":
    # TensorFlow starts its workers by executing argv[0], which under Bazel is such a wrapper.
    wrapper = Path(sys.executable).with_name("tensorflow-pool")
    if not wrapper.exists():
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, __file__])} "$@"\n')
        wrapper.chmod(0o755)
    sys.argv[0] = str(wrapper)
    multi_process_runner.test_main()
