"""What the methods need of the framework beside its public functions. None of it is public."""

# mypy: implicit-reexport
# ruff: noqa: F401
from lsfast.linalg._arguments import order_for, square, viewed
from lsfast.linalg._forms import eigenvectors, singular_vectors
from lsfast.linalg._range import SMALLEST_UNIT, Range
from lsfast.linalg._roots import gramian_spectrum, is_definite
from lsfast.linalg._scales import EPSILON, column_signs, largest_entry, size_of, sum_of_squares
from lsfast.linalg._triangle import SURE, Noise, Triangle, exact
