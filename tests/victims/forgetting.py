"""A job with no framework that restores all of its state, except what its arguments name.

Lost:    rng, momentum, best, stream, global (the global generator)
Also:    unsaved     what is lost is not saved either
         draws       draws from `rng` once it has restored it
         unseeded    sets no seed
         split       shuffles its data without a seed, in every start
         noisy       has rounding errors that no seed controls; `chaotic` has large ones
         skips       goes through the finished steps with `continue`
         hostile     holds objects that raise, or count, when they are looked at
         opaque      keeps a counter where only its own code can reach it, and loses it
         timed       writes how long it took into its result
         summary     writes the mean loss of this process into its result
         silent      prints nothing
         each-step   saves after every step
         reseeds     seeds the global generator in each step, and so need not restore it
         graceful    saves and exits on SIGTERM
"""

import itertools
import json
import os
import random
import signal
import sys
import time

FLAGS = set(sys.argv[1:])
STEPS, SAVE_EVERY = (6, 1) if "each-step" in FLAGS else (14, 4)


class Touchy:
    looks = 0

    def __getattr__(self, name):
        Touchy.looks += 1
        raise RuntimeError(name)

    @property
    def value(self):
        Touchy.looks += 1


class Broken(random.Random):
    def getstate(self):
        raise RuntimeError("no state")


def targets_from(data, position):
    while True:
        position += 1
        yield data[position % len(data)]


def publish(value, path):
    with open(path + ".tmp", "w") as file:
        json.dump(value, file)
    os.replace(path + ".tmp", path)


def restore(generator, state):
    generator.setstate((state[0], tuple(state[1]), state[2]))


def main():
    seed = None if "unseeded" in FLAGS else 1
    random.seed(seed)
    rng = random.Random(seed and seed + 2)
    data = [number / 7 for number in range(9)]
    random.Random(None if "split" in FLAGS else 2).shuffle(data)
    weights, momentum, best, start = [rng.random() for _ in range(6)], {}, 1e9, 0
    hostile = (Touchy(), Broken()) if "hostile" in FLAGS else None  # noqa: F841
    hidden = map(float, itertools.count())
    seconds, losses, stops = 0.0, [], []
    if "graceful" in FLAGS:
        signal.signal(signal.SIGTERM, lambda *_: stops.append(True))

    os.makedirs("ckpt", exist_ok=True)
    if os.path.exists("ckpt/state.json"):
        with open("ckpt/state.json") as file:
            saved = json.load(file)
        start, weights = saved["step"], saved["weights"]
        if "momentum" not in FLAGS:
            momentum = saved["momentum"]
        if "best" not in FLAGS:
            best = saved["best"]
        if "rng" not in FLAGS:
            restore(rng, saved["rng"])
        if "global" not in FLAGS:
            restore(random, saved["global"])
        if "draws" in FLAGS:
            rng.random()
    stream = targets_from(data, 0 if "stream" in FLAGS else start)

    for step in range(1 if "skips" in FLAGS else start + 1, STEPS + 1):
        if step <= start:
            continue
        if "reseeds" in FLAGS:
            random.seed(step)
        began = time.monotonic()
        target = next(stream) + rng.random() + (next(hidden) if "opaque" in FLAGS else 0)
        errors = [weight - target - random.random() for weight in weights]
        size = 1e-1 if "chaotic" in FLAGS else 1e-13 if "noisy" in FLAGS else 0
        errors = [error * (1 + size * (time.perf_counter_ns() // 11 % 9 - 4)) for error in errors]
        momentum["speed"] = [0.9 * old + new for old, new in zip(momentum.get("speed", [0] * 6), errors)]  # noqa: B905
        weights = [weight - 0.05 * speed for weight, speed in zip(weights, momentum["speed"])]  # noqa: B905
        losses.append(sum(error * error for error in errors))
        best = min(best, losses[-1] / 100 + step)
        seconds += time.monotonic() - began
        if "silent" not in FLAGS:
            print(f"step {step} loss {losses[-1]:.6f}")
        if (step % SAVE_EVERY == 0 or stops) and step < STEPS:
            state = {"step": step, "weights": weights, "momentum": momentum, "best": best}
            state.update({"rng": rng.getstate(), "global": random.getstate()})
            publish(
                {key: state[key] for key in state if "unsaved" not in FLAGS or key not in FLAGS},
                "ckpt/state.json",
            )
            if stops:
                sys.exit(143)
    result = {"weights": weights, "best": best, "looks": Touchy.looks, "took": seconds * ("timed" in FLAGS)}
    if "summary" in FLAGS:
        result["loss"] = sum(losses) / len(losses)
    publish(result, "final.json")


main()
