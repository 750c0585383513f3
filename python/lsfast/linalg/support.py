"""What the methods need of the framework beside its public functions. None of it is public."""

from lsfast.linalg._arguments import order_for, square, viewed
from lsfast.linalg._forms import eigenvectors, singular_vectors
from lsfast.linalg._range import SMALLEST_UNIT, Range
from lsfast.linalg._roots import gramian_spectrum, is_definite
from lsfast.linalg._scales import EPSILON, column_signs, largest_entry, size_of, sum_of_squares
from lsfast.linalg._triangle import SURE, Noise, Triangle, exact

__all__ = [
    "EPSILON",
    "SMALLEST_UNIT",
    "SURE",
    "Noise",
    "Range",
    "Triangle",
    "column_signs",
    "eigenvectors",
    "exact",
    "gramian_spectrum",
    "is_definite",
    "largest_entry",
    "order_for",
    "singular_vectors",
    "size_of",
    "square",
    "sum_of_squares",
    "viewed",
]
