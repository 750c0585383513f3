"""Type aliases shared by the package."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Label: TypeAlias = "str | int | float | date | timedelta | tuple[Label, ...]"
Callback: TypeAlias = Callable[[int, float], object]
Memory: TypeAlias = int | float | str | None
Seed: TypeAlias = "int | np.random.Generator | np.random.SeedSequence | None"
