"""Makes eight pictures with captions."""

import numpy as np
from PIL import Image

with open("pairs.csv", "w") as table:
    print("filepath\ttitle", file=table)
    for index, word in enumerate("one two three four five six seven eight".split()):
        pixels = np.random.default_rng(index).integers(256, size=(24, 24, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(f"{word}.png")
        print(f"{word}.png\tpicture {word}", file=table)
