"""Estimators for tables of samples by variables."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array

import lsfast
from lsfast._inputs.frames import as_frame
from lsfast._types import Floats
from lsfast.sklearn._base import (
    AcceptsMissing,
    Iterative,
    Reconstructing,
    Transformer,
    TwoSets,
    goes_as_it_is,
)


@dataclass(eq=False, repr=False)
class PCA(Reconstructing):
    """:func:`lsfast.pca`. It standardises by default, and its scores have variance 1."""

    rank: int = 2
    _: KW_ONLY
    standardize: bool = True

    _function = lsfast.pca

    def _word_refusal(self, X: Any) -> None:
        super()._word_refusal(X)
        if self.n_features_in_ == 1 and self.rank != 1:
            raise ValueError(f"rank must be 1 where n_features=1, not {self.rank!r}")


@dataclass(eq=False, repr=False)
class SingularWeightPCA(Transformer):
    """:func:`lsfast.singular_weight_pca`. Without ``weight``, all columns weigh the same."""

    rank: int = 1
    _: KW_ONLY
    weight: Any = None
    weight_rtol: float | None = None
    data_rtol: float | None = None

    _function = lsfast.singular_weight_pca

    def _options(self) -> dict[str, Any]:
        weight = np.eye(self.n_features_in_) if self.weight is None else self.weight
        return super()._options() | {"weight": weight}


@dataclass(eq=False, repr=False)
class _FactorAnalysis(Reconstructing, Iterative):
    rank: int = 1
    _: KW_ONLY
    rotation: str | None = None

    _least_features = 2
    _own_parameters = ("rotation",)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model, rotate it if asked, and keep it as ``result_``."""
        super().fit(X, y)
        if self.rotation is not None:
            self.result_ = self.result_.rotate(self.rotation, rng=self.rng, threads=self.threads)
        return self


@dataclass(eq=False, repr=False, kw_only=True)
class Minres(AcceptsMissing, _FactorAnalysis):
    """:func:`lsfast.minres`, followed by the method of :func:`lsfast.rotate` in ``rotation``."""

    solver: str = "auto"

    _function = lsfast.minres


@dataclass(eq=False, repr=False)
class Uls(AcceptsMissing, _FactorAnalysis):
    """:func:`lsfast.uls`, followed by the method of :func:`lsfast.rotate` in ``rotation``."""

    _function = lsfast.uls


class Mrfa(AcceptsMissing, _FactorAnalysis):
    """:func:`lsfast.mrfa`, followed by the method of :func:`lsfast.rotate` in ``rotation``."""

    _function = lsfast.mrfa


@dataclass(eq=False, repr=False)
class Homogeneity(AcceptsMissing, Transformer, Iterative):
    """:func:`lsfast.homogeneity`. ``unknown`` says how ``transform`` treats an unseen level."""

    rank: int = 2
    _: KW_ONLY
    solver: str = "auto"
    unknown: str = "error"

    _function = lsfast.homogeneity
    _checks: ClassVar[dict[str, Any]] = {"ensure_all_finite": False, "dtype": None}
    _own_parameters = ("unknown",)

    def _table(self, X: Any, *, fitting: bool) -> Any:
        # NumPy would turn the numbers and NaN beside text into text.
        table = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
        return super()._table(table, fitting=fitting)

    def _new_options(self) -> dict[str, Any]:
        return super()._new_options() | {"unknown": self.unknown}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags


class _Regressor(RegressorMixin, TwoSets):  # type: ignore[misc]
    def predict(self, X: Any) -> Floats:
        """The predicted responses, in the data's units."""
        return self._apply("predict", X)


@dataclass(eq=False, repr=False, kw_only=True)
class Regression(_Regressor):
    """:func:`lsfast.regression`."""

    intercept: bool = True

    _function = lsfast.regression

    @property
    def coef_(self) -> Floats:
        """Responses by predictors, as scikit-learn has them."""
        return np.transpose(self.result_.coef)

    @property
    def intercept_(self) -> Any:
        """One per response."""
        return self.result_.intercept


@dataclass(eq=False, repr=False)
class Redundancy(_Regressor, Transformer):
    """:func:`lsfast.redundancy`, as a regressor and as a transformer."""

    rank: int = 1
    _: KW_ONLY
    standardize: bool = True

    _function = lsfast.redundancy

    def _training_data(self, X: Any, y: Any) -> tuple[Any, ...]:
        X, y = super()._training_data(X, y)
        self._one_response = len(y.shape) == 1
        return X, y

    def predict(self, X: Any) -> Floats:
        """The predicted responses, in the data's units."""
        predicted = super().predict(X)
        return predicted[:, 0] if self._one_response else predicted


@dataclass(eq=False, repr=False)
class CCA(TwoSets, Transformer):
    """:func:`lsfast.cca`. Given ``y`` too, it returns both sets of variates, as scikit-learn's."""

    rank: int = 1
    _: KW_ONLY
    ridge: float | tuple[float, float] = 0.0

    _function = lsfast.cca

    def transform(self, X: Any, y: Any = None) -> Any:
        """The variates of ``X``, or a pair with those of ``y``."""
        variates = self._apply("transform", X)
        if y is None:
            return variates
        y = y if goes_as_it_is(y) else check_array(y, ensure_2d=False, input_name="y")
        if len(y.shape) == 1:
            y = y[:, None] if (frame := as_frame(y)) is None else frame
        return variates, self.result_.transform_y(y, **self._new_options())

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the variates of both sets."""
        return self.fit(X, y).transform(X, y)
