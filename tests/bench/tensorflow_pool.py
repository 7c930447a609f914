"""Prints the median time of one call on TensorFlow's warm pool of four."""

import statistics
import time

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
    multi_process_runner.test_main()
