"""Type aliases shared by the package."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Label: TypeAlias = "str | int | float | tuple[Label, ...]"
Callback: TypeAlias = Callable[[int, float], object]
Seed: TypeAlias = "int | np.random.Generator | np.random.SeedSequence | None"
