"""The passes in NumPy: a source for the solvers, and the oracle for the compiled passes."""

import sys

import numpy as np
import oracles


class NumpySource:
    cell_bytes, result_limit = 8, sys.maxsize
    contents = ("none", 0, 0, False)

    def __init__(self, X):
        self.X, self.shape, self.n_passes = np.asarray(X, float), X.shape, 0
        self.block_shape = self.shape

    def values(self, cells):
        self.n_passes += 1
        Z = self.X * cells["unit"] - sum(part for part in cells["offsets"] if part is not None)
        for axis, scales in enumerate(cells["scales"]):
            if len(scales):
                Z = np.moveaxis(np.moveaxis(Z, axis, -1) * scales, -1, axis)
        return Z

    def read(self, cells):
        Z = self.values(cells)
        if cells["complete"] and cells["reading"] == "values":
            return Z ** (2 if cells["squared"] else 1)
        model = oracles.outer_sum(cells["model"]) if cells["model"] else 0
        residuals = np.where(np.isnan(Z), 0, Z - model)
        read = {"observed": 1.0 - np.isnan(Z), "imputed": model + cells["gain"] * residuals}
        return read.get(cells["reading"], residuals) ** (2 if cells["squared"] else 1)

    def list_observed(self, count, n_threads=1):
        return None

    def scan(self, cells, n_threads=1):
        Z = self.values(cells) if cells["reading"] == "values" else self.read(cells)
        return np.nansum(Z**2), np.nanmax(np.abs(Z)), np.isnan(Z).sum()

    def contract(self, cells, weights, axes, n_threads=1):
        return np.tensordot(self.read(cells), weights, (axes, range(len(axes))))

    def contract_factors(self, cells, factors, axes, n_threads=1):
        return oracles.contract(self.read(cells), factors, axes)

    def axis_products(self, cells, factors, n_threads=1):
        Z = self.read(cells)
        return [oracles.axis_product(Z, factors, axis) for axis in range(Z.ndim)], np.sum(Z**2)

    def project(self, cells, bases, kept, n_threads=1):
        Z, results = self.read(cells), []
        for axis in kept:
            rest = Z
            for other, basis in enumerate(bases):
                if other != axis:
                    rest = np.moveaxis(np.tensordot(rest, basis, (other, 0)), -1, other)
            results.append(rest)
        return results
