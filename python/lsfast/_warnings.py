"""The warnings that a fit can give."""


class FitWarning(UserWarning):
    """The fit finished, but something about it needs attention."""


class ConvergenceWarning(FitWarning):
    """The best start used up ``max_iter`` before it converged."""


class DegeneracyWarning(FitWarning):
    """Components diverge, so the loss has no minimum at this rank."""
