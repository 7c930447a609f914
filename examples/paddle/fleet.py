"""A parameter-server job with a sparse and a dense table, on Paddle's fleet. It knows nothing of derail."""

import os
import time
from pathlib import Path

import numpy as np
import paddle
from paddle.distributed import fleet

STEPS, SAVE_EVERY, KEYS, BATCH = 90, 20, 20, 32
MARKER = Path("ckpt/latest")


def build() -> paddle.Tensor:
    keys = paddle.static.data("keys", [-1, 1], "int64")
    labels = paddle.static.data("labels", [-1, 1], "float32")
    rows = paddle.static.nn.embedding(keys, [KEYS, 4], is_sparse=True, param_attr="rows").reshape([-1, 4])
    loss = paddle.nn.functional.mse_loss(paddle.static.nn.fc(rows, 1), labels)
    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    strategy.sparse_table_configs = {"rows": {"table_parameters.rows.shard_num": 2}}  # Not 1,000 files.
    fleet.distributed_optimizer(paddle.optimizer.SGD(0.05), strategy).minimize(loss)
    return loss


def train(loss: paddle.Tensor) -> None:
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()
    saved = int(MARKER.read_text()) if MARKER.exists() else 0
    if saved:
        fleet.load_model(f"ckpt/{saved}", mode=0)
    for step in range(saved + 1, STEPS + 1):
        keys = np.random.default_rng([step, fleet.worker_index()]).integers(KEYS, size=(BATCH, 1))
        feed = {"keys": keys, "labels": (1 + keys % 2 / 4).astype("float32")}
        (value,) = executor.run(paddle.static.default_main_program(), feed=feed, fetch_list=[loss])
        print(f"step {step} loss {float(value)!r}")
        time.sleep(0.03)  # In place of real work, which would leave the gradients time to reach the servers.
        if step % SAVE_EVERY != 0:
            continue
        fleet.save_persistables(executor, f"ckpt/{step}")
        if fleet.is_first_worker():
            MARKER.with_suffix(".tmp").write_text(str(step))
            os.replace(MARKER.with_suffix(".tmp"), MARKER)
    fleet.stop_worker()


def main() -> None:
    paddle.disable_signal_handler()  # It can crash a server that is told to stop.
    paddle.enable_static()
    paddle.seed(0)
    fleet.init()

    loss = build()
    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
    else:
        train(loss)


if __name__ == "__main__":
    main()
