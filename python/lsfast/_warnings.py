"""The warnings that a fit can give."""

import inspect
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


def warn(message: str, category: type[FitWarning] = FitWarning) -> None:
    """Warn at the line that called lsfast, unless the fit runs under :func:`held_warnings`."""
    if (held := _held.get()) is not None:
        held.append(category(message))
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("lsfast."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def held_warnings() -> Iterator[list[FitWarning]]:
    """Collect this thread's warnings. ``warnings.catch_warnings`` would take all threads'."""
    held: list[FitWarning] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)
