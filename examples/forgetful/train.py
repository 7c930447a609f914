"""Saves safely, but forgets its random generator and never reads its moving average back."""

import json
import os
import random

random.seed(0)
step, weight, average = 0, 0.0, 0.0
if os.path.exists("state.json"):
    with open("state.json") as file:
        saved = json.load(file)
    step, weight = saved["step"], saved["weight"]

while step < 14:
    weight -= 0.1 * (weight - random.gauss(1, 0.1))
    average += 0.2 * (weight - average)
    step += 1
    if step % 4 == 0:
        with open("state.tmp", "w") as file:
            json.dump({"step": step, "weight": weight, "average": average}, file)
        os.replace("state.tmp", "state.json")

with open("model.json", "w") as file:
    json.dump({"weight": weight, "average": average}, file)
