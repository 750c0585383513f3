"""Where a method's correlations come from: numbers, ordinal items or a given matrix."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from lsfast._inputs.checks import check_choice, check_flag
from lsfast._inputs.items import Items, as_items
from lsfast._inputs.iteration import check_threads
from lsfast._inputs.tables import Table, as_table
from lsfast._moments.complete import summed_moments
from lsfast._moments.given import check_n_samples, check_raw_data, given_moments
from lsfast._moments.moments import Moments
from lsfast._moments.pairwise import pairwise_moments, refuse_unobserved
from lsfast._moments.polychoric import polychoric_moments
from lsfast._types import Floats

Correlation: TypeAlias = Literal["pearson", "polychoric"]

CORRELATIONS = ("pearson", "polychoric")


@dataclass(slots=True)
class CorrelationSource:
    """The checked arguments that say what ``X`` is. Its table may be given other weights."""

    table: Table
    items: Items | None
    """What the table's codes stand for, if the correlations are polychoric."""
    precomputed: bool
    given_samples: int | None
    means: object
    spreads: object
    threads: int

    @classmethod
    def of(
        cls,
        X: object,
        *,
        correlation: object = "pearson",
        sample_weight: object = None,
        precomputed: object = False,
        n_samples: object = None,
        means: object = None,
        spreads: object = None,
        threads: object = None,
        max_memory: object = None,
    ) -> "CorrelationSource":
        if type(X).__name__ == "Correlations":
            raise TypeError(
                "X is a result of correlations; pass the answers with correlation=, or its matrix "
                "with precomputed=True"
            )
        ordinal = check_choice(correlation, "correlation", CORRELATIONS) == "polychoric"
        given, n_threads = check_flag(precomputed, "precomputed"), check_threads(threads)
        if ordinal and given:
            raise ValueError(
                "correlation='polychoric' needs the answers, and does not go with "
                "precomputed=True; a polychoric matrix needs only precomputed=True"
            )
        if not given and (means is not None or spreads is not None):
            raise ValueError("means and spreads go with precomputed=True; raw data have their own")
        n = check_n_samples(n_samples, given)
        if ordinal:
            table, items = as_items(X, "X", n_threads, sample_weight, max_memory)
        else:
            table = as_table(X, "X", max_memory=max_memory).weighted(sample_weight, given)
            items = None
        return cls(table, items, given, n, means, spreads, n_threads)

    @property
    def n_samples(self) -> int | None:
        return self.given_samples if self.precomputed else self.table.n_samples

    @property
    def has_means(self) -> bool:
        """Whether a fit can score raw rows."""
        return not self.precomputed or self.means is not None

    def weighted(self, sample_weight: object) -> "CorrelationSource":
        return replace(self, table=self.table.weighted(sample_weight, self.precomputed))

    def moments(self, admits_unseen: bool = False) -> tuple[Moments, Floats | None]:
        """The moments, and the rows that each pair shares unless it has them all.

        A correlation that is not given, or that the data do not determine, is NaN. A column of
        numbers that is never observed counts as constant with ``admits_unseen``.
        """
        table = self.table
        if self.precomputed:
            return given_moments(table, gaps=True, means=self.means, spreads=self.spreads), None
        if self.items is not None:
            moments, counts = polychoric_moments(table, self.items, self.threads)
            return moments, None if np.allclose(counts, table.n_samples, 1e-12, 0) else counts
        check_raw_data(table)
        complete = summed_moments(table, True, True, self.threads)
        if np.isfinite(complete.spread).all():
            return complete, None
        observed, counts = pairwise_moments(table)
        if not admits_unseen:
            refuse_unobserved(table, observed)
        return observed, counts
