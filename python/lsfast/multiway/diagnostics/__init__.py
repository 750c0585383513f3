"""Choosing a model, and checking it."""
