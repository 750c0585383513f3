"""From raw fluorescence landscapes to a saved monitor: the mask, the rank, split halves and limits.

    python examples/fluorescence.py [folder for the pictures and the monitor]

The data come with TensorLy: Nikolajsen, Booksh, Hansen and Bro (2003), "Quantifying catecholamines
using multi-way kinetic modelling", Analytica Chimica Acta 475, 137-150. Each sample is a reacting
mixture, whose landscape of emission by excitation was measured 60 times.
"""

import sys
from pathlib import Path

import lsfast
import numpy as np
import xarray as xr
from tensorly.datasets import load_kinetic

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")

data = load_kinetic()
dims = ("sample", "emission (nm)", "excitation (nm)", "time (min)")
raw = xr.DataArray(data.tensor, dict(zip(dims, data.ticks, strict=True)), dims)

# The mask. Cells that were not measured hold zeros, and the Raman scatter of water, which lies
# 3400 per centimetre below the excitation, is not fluorescence.
raman = 1e7 / (1e7 / raw["excitation (nm)"] - 3400)
is_scatter = abs(raw["emission (nm)"] - raman) < 5
X = raw.where(~data.missing_values_position).where(~is_scatter)

# The authors name five faulty measurements. Every tenth of the others stands for a later sample.
X = X.drop_isel(sample=data.outlier_measurements_idx)
known, later = X.drop_isel(sample=range(0, len(X), 10)), X[::10]
print(f"{known.shape} cells, of which {int(known.isnull().sum())} are masked")

# The rank, and whether halves of the samples give the same components.
selection = lsfast.select_rank(known, range(1, 7), constraints="nonnegative")
print(selection)
fit = selection.fit
halves = lsfast.split_half(known, selection.best, n_splits=5, constraints="nonnegative")
print(f"split-half similarity: {halves.similarity:.3f}, at worst {halves.similarities.min():.3f}")

# The mixtures differ by design, so a later one with extreme amounts can raise an alarm too.
lsfast.monitor(fit, known, level=0.99).save(folder / "fluorescence_monitor.npz")

# In production, only that file is needed.
monitor = lsfast.load(folder / "fluorescence_monitor.npz")

# One more sample is made up: the first again, with an impurity that emits at 517 nm.
impurity = 100 * np.exp(-(((raw["emission (nm)"] - 517) / 5) ** 2))
new = xr.concat([later, (later[:1] + impurity).assign_coords(sample=[100])], "sample")
check = monitor.check(new)
print(monitor.fit.labelled.transform(new).round())
for place in np.flatnonzero(check.flagged):
    print(f"alarm for sample {check.sample_labels[place]}: {check.causes(place, n_named=1)}")

lsfast.plot.rank_selection(selection)[0].figure.savefig(folder / "fluorescence_ranks.png")
lsfast.plot.factors(fit)[0].figure.savefig(folder / "fluorescence_factors.png")
lsfast.plot.outliers(fit, known).figure.savefig(folder / "fluorescence_outliers.png")
lsfast.plot.control_chart(check)[0].figure.savefig(folder / "fluorescence_chart.png")
