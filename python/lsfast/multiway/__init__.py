"""Methods for arrays of three or more axes."""
