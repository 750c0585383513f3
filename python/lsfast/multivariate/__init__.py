"""Methods for tables of samples by variables, each reduced to ``linalg``."""
