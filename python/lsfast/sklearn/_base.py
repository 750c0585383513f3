"""What the estimators share: validation, options and the call of the function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    MultiOutputMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted, validate_data

from lsfast._data.frames import as_frame
from lsfast._types import Callback, Floats, Seed


def richer(given: Any, checked: Any) -> Any:
    """The user's own object, if it has names or a mask that scikit-learn's check has dropped."""
    return given if as_frame(given) is not None or np.ma.is_masked(given) else checked


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(BaseEstimator):  # type: ignore[misc]
    threads: int | None = None

    _function: ClassVar[Callable[..., Any]]
    _checks: ClassVar[dict[str, Any]] = {}
    """What scikit-learn's validation of ``X`` is told."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model, and keep it as ``result_``."""
        data = self._training_data(X, y)
        self.result_ = type(self)._function(*data, **self._options())
        return self

    def _options(self) -> dict[str, Any]:
        return dict(self.get_params(deep=False))

    def _training_data(self, X: Any, y: Any) -> tuple[Any, ...]:
        return (richer(X, validate_data(self, X, ensure_min_samples=2, **self._checks)),)

    def _new(self, X: Any) -> Any:
        return richer(X, validate_data(self, X, reset=False, **self._checks))

    def _new_options(self) -> dict[str, Any]:
        return {"threads": self.threads}

    def _apply(self, method: str, X: Any) -> Floats:
        check_is_fitted(self, "result_")
        values: Floats = getattr(self.result_, method)(self._new(X), **self._new_options())
        return values


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    def transform(self, X: Any) -> Floats:
        """The scores of the samples."""
        return self._apply("transform", X)

    @property
    def _n_features_out(self) -> int:
        return int(self.result_.rank)


class Reconstructing(Transformer):
    def score(self, X: Any, y: Any = None) -> float:
        """Minus the samples' mean residual sum of squares, which favours the highest rank."""
        return -float(np.nanmean(self._apply("residual_ss", X)))


class TwoSets(MultiOutputMixin, Estimator):  # type: ignore[misc]
    def _training_data(self, X: Any, y: Any) -> tuple[Any, ...]:
        checked = validate_data(self, X, y, ensure_min_samples=2, multi_output=True, y_numeric=True)
        return richer(X, checked[0]), richer(y, checked[1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class AcceptsMissing(Estimator):
    _checks: ClassVar[dict[str, Any]] = {"ensure_all_finite": "allow-nan"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class Iterative(Estimator):
    """None for ``max_iter`` or ``tol`` stands for the function's default."""

    init: Any = None
    n_starts: int | None = None
    max_iter: int | None = None
    tol: float | None = None
    rng: Seed = 0
    progress: bool = False
    callback: Callback | None = None

    def _options(self) -> dict[str, Any]:
        options = super()._options().items()
        return {k: v for k, v in options if v is not None or k not in ("max_iter", "tol")}

    @property
    def n_iter_(self) -> int:
        """The number of iterations, where a closed form counts as one."""
        return max(int(self.result_.n_iter), 1)
