"""Checking and presenting what users pass in."""
