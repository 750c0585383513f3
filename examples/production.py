"""Fit a float32 memory map in place, save the model, load it, and score from several threads.

    python examples/production.py

The data come with TensorLy: the AVIRIS image of the Indian Pines test site (Baumgardner, Biehl and
Landgrebe, Purdue University, 2015). Each scan line is a sample of 145 pixels by 200 bands.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lsfast
import numpy as np
from tensorly.datasets import load_indian_pines

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    np.save(folder / "image.npy", load_indian_pines().tensor.astype(np.float32))
    image = np.load(folder / "image.npy", mmap_mode="r")

    # A little ridge keeps the components of an image, which is not trilinear, from diverging.
    fit = lsfast.parafac(image[:120], 4, ridge=1e-4)
    print(fit)
    fit.save(folder / "model.npz")

    # A result is read-only and scoring releases the GIL, so threads share one model.
    model = lsfast.load(folder / "model.npz")
    batches = np.split(image[120:], 5)
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(lambda batch: model.transform(batch, threads=1), batches))

    same = np.array_equal(scores, [fit.transform(batch) for batch in batches])
    print(f"scored {sum(map(len, scores))} new lines; identical to the original model's: {same}")
