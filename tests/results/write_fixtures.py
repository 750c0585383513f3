"""Write the fixtures of the current format version. Those that exist are never replaced.

Run ``PYTHONPATH=tests python tests/results/write_fixtures.py`` after adding a version or a record.
After adding a case, also run it with each older version's last release installed.
"""

from pathlib import Path

import numpy as np
from lsfast._results.schema import VERSION
from models import CASES, LABELS, fitted, labelled_fit, outputs

folder = Path(__file__).parent / "fixtures" / f"version_{VERSION}"
folder.mkdir(parents=True, exist_ok=True)
for name, case in CASES.items():
    if not (path := folder / f"{name}.npz").exists():
        fitted(name).save(path)
        if case.new is not None:
            np.save(path.with_suffix(".npy"), outputs(name, fitted(name), case.new[:4]))
for kind in LABELS:
    if not (path := folder / f"labels_{kind}.npz").exists():
        labelled_fit(kind).save(path)
