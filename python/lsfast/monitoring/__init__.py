"""Judging new samples against a reference of normal ones."""
