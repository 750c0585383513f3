"""The warnings that a fit can give."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class FitWarning(UserWarning):
    """The fit finished, but something about it needs attention."""


class ConvergenceWarning(FitWarning):
    """The best start used up ``max_iter`` before it converged."""


class DegeneracyWarning(FitWarning):
    """Components diverge, so the loss has no minimum at this rank."""


_held: ContextVar[list[FitWarning] | None] = ContextVar("held", default=None)


def warn(message: str, category: type[FitWarning] = FitWarning, *, stacklevel: int) -> None:
    """``warnings.warn``, for the fits that other methods run under :func:`held_warnings`."""
    if (held := _held.get()) is None:
        warnings.warn(message, category, stacklevel=stacklevel + 1)
    else:
        held.append(category(message))


@contextmanager
def held_warnings() -> Iterator[list[FitWarning]]:
    """Collect this thread's warnings. ``warnings.catch_warnings`` would take all threads'."""
    held: list[FitWarning] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)
