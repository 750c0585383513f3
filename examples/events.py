"""From a table of events to components: who buys what, and when.

    python examples/events.py [folder for the figure]

The log is simulated: four kinds of customer each have their own products and their own season. As a
dense array of customers by products by weeks it would take 12 GB.
"""

import sys
from pathlib import Path

import lsfast
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
rng = np.random.default_rng(0)
SEASONS = {"garden": 15, "beach": 28, "school": 35, "gifts": 48}


def purchases(kind: str, count: int) -> pd.DataFrame:
    """A few customers and a few products account for most of them."""
    return pd.DataFrame(
        {
            "customer": [f"{kind[:2]}{n:05}" for n in np.minimum(rng.zipf(1.3, count), 20_000)],
            "product": [f"{kind} {n}" for n in np.minimum(rng.zipf(1.5, count), 5000)],
            "week": rng.normal(SEASONS[kind], 1.5, count).round().astype(int),
        }
    )


log = pd.concat(purchases(kind, 25_000) for kind in SEASONS)

# A Series with a level for each axis. The root keeps the busiest cells from deciding the fit.
counts = log.groupby(["customer", "product", "week"]).size() ** 0.5
fit = lsfast.parafac(counts, len(SEASONS), absent="zero", constraints="nonnegative")
print(fit.summary())
lsfast.plot.factors(fit)
plt.savefig(folder / "events.png")

# A new customer is placed by what they bought.
index = pd.MultiIndex.from_tuples(
    [("new", "beach 1", 28), ("new", "beach 2", 29)], names=counts.index.names
)
scores = fit.transform(pd.Series([2.0, 1.0], index))
favourite = fit.to_pandas()["product_factor"][scores.argmax()].idxmax()
print(f"the new customer is most like those who buy {favourite}")
