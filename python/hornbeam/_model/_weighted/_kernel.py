"""Kernel ridge regression with a Gaussian kernel, and its exact Shapley values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from ..._data._matrix import FeatureMatrix
from ..._serialization._records import Storable, StoredAs
from ..._utils._typing import Array, Floats
from ._generators import FeatureSubset

# The rows of one block, whose kernel matrix should fit in the L2 cache.
_BLOCK_ROWS = 128


@dataclass(frozen=True, eq=False)
class KernelInputs(Storable, stored_as="KernelInputs"):
    """Maps numeric features to standardized coordinates. Category codes are unchanged."""

    features: Annotated[FeatureSubset, StoredAs("features")]
    #: `(n_inputs, n_knots)`: the arguments and results of a piecewise linear map.
    knots: Annotated[Floats, StoredAs("knots")]
    knot_coordinates: Annotated[Floats, StoredAs("knot_coordinates")]

    def select_inputs(self, mask: Array) -> KernelInputs:
        features = FeatureSubset(self.features.indices[mask], self.features.is_categorical[mask])
        return KernelInputs(features, self.knots[mask], self.knot_coordinates[mask])

    def compute_coordinates(self, matrix: FeatureMatrix) -> Floats:
        """A missing number gets the mean coordinate, 0, and a missing category the code -1."""
        values = self.features.read_values(matrix)
        for start in range(0, len(values), _BLOCK_ROWS):
            block = values[start : start + _BLOCK_ROWS]
            block[:] = self._map_values(block)
        return values

    def _map_values(self, values: Floats) -> Floats:
        """Apply `np.interp` to all inputs at once, which is much faster for one row."""
        knots, is_categorical = self.knots, self.features.is_categorical
        clipped = np.minimum(np.maximum(values, knots[:, 0]), knots[:, -1])
        segments = np.arange(len(knots)), (knots[:, 1:] <= clipped[..., None]).sum(axis=2)
        mapped = (
            self._slopes[segments] * (clipped - knots[segments]) + self.knot_coordinates[segments]
        )
        return np.where(
            np.isnan(values), -1.0 * is_categorical, np.where(is_categorical, values, mapped)
        )

    @cached_property
    def _slopes(self) -> Floats:
        """The slope after each knot; 0 after the last one, and between equal knots."""
        with np.errstate(all="ignore"):
            slopes = np.diff(self.knot_coordinates) / np.diff(self.knots)
        return np.pad(np.where(np.isfinite(slopes), slopes, 0), ((0, 0), (0, 1)))


class GaussianKernel:
    """The kernel between rows and fixed `centers`. Different categories are at a distance of 1."""

    def __init__(self, centers: Floats, precisions: Floats, is_categorical: Array) -> None:
        from scipy.spatial.distance import cdist

        self._cdist = cdist
        self._numeric, self._categorical = map(np.flatnonzero, (~is_categorical, is_categorical))
        self._scales, self._weights = np.sqrt(precisions[self._numeric]), precisions[is_categorical]
        self._numbers = centers.take(self._numeric, axis=1) * self._scales
        self._codes = centers.take(self._categorical, axis=1)

    def compute_values(self, rows: Floats) -> Floats:
        """Return the `(n_rows, n_centers)` kernel."""
        exponents = np.zeros((len(rows), len(self._numbers)))
        if len(self._numeric):
            numbers = rows.take(self._numeric, axis=1) * self._scales
            exponents -= self._cdist(numbers, self._numbers, "sqeuclidean")
        if len(self._categorical):
            codes, weights = rows.take(self._categorical, axis=1), self._weights
            exponents -= weights.sum() * self._cdist(codes, self._codes, "hamming", w=weights)
        return np.asarray(np.exp(exponents, out=exponents))


@dataclass(frozen=True, eq=False)
class KernelModel(Storable, stored_as="KernelModel"):
    """A weighted sum of kernels, each a product of one factor for each input."""

    inputs: Annotated[KernelInputs, StoredAs("inputs")]
    #: The coefficient of each input's squared distance in the kernel's exponent.
    precisions: Annotated[Floats, StoredAs("precisions")]
    #: `(n_centers, n_inputs)`.
    centers: Annotated[Floats, StoredAs("centers")]
    #: `(n_outputs, n_centers)`.
    coefficients: Annotated[Floats, StoredAs("coefficients")]
    intercepts: Annotated[Floats, StoredAs("intercepts")]

    def predict(self, matrix: FeatureMatrix) -> Floats:
        """Return `(n_rows, n_outputs)` scores."""
        coordinates = self.inputs.compute_coordinates(matrix)
        scores = np.empty((len(coordinates), len(self.intercepts)))
        for start in range(0, len(coordinates), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            kernel = self._kernel.compute_values(coordinates[block])
            # With BLAS, a row's rounding would depend on the batch size.
            scores[block] = np.einsum("rc,oc->ro", kernel, self.coefficients)
        return scores + self.intercepts

    def compute_contributions(self, matrix: FeatureMatrix) -> tuple[Floats, Floats]:
        """Return the base values and the `(n_rows, n_inputs, n_outputs)` Shapley values.

        An absent input is independent of the others, and distributed as in the centers. With `z`
        its mean factor and `o` the row's, its value is `∫ (o - z) / f · Π f dt` over `0..1`, where
        `f = z·(1 - t) + o·t`. That is a polynomial, so Gauss-Legendre quadrature is exact.
        """
        coordinates = self.inputs.compute_coordinates(matrix)
        means = np.array([self._compute_factors(center).mean(axis=1) for center in self.centers]).T
        nodes, node_weights = np.polynomial.legendre.leggauss(len(self.precisions) // 2 + 1)
        nodes, node_weights = (nodes[:, None, None] + 1) / 2, node_weights / 2
        values = np.empty((*coordinates.shape, len(self.intercepts)))
        for row, row_values in zip(coordinates, values, strict=True):
            differences = self._compute_factors(row) - means
            factors = means + nodes * differences
            products = factors.prod(axis=1, keepdims=True) / factors
            integrals = np.einsum("q,qic->ic", node_weights, products)
            row_values[:] = np.einsum("ic,oc->io", differences * integrals, self.coefficients)
        return self.intercepts + (self.coefficients * means.prod(axis=0)).sum(axis=1), values

    @cached_property
    def _kernel(self) -> GaussianKernel:
        return GaussianKernel(self.centers, self.precisions, self.inputs.features.is_categorical)

    def _compute_factors(self, row: Floats) -> Floats:
        """Return the `(n_inputs, n_centers)` factors of the kernel for one row of coordinates."""
        differences = self.centers - row
        distances = np.where(self.inputs.features.is_categorical, differences != 0, differences**2)
        return np.asarray(np.exp(-self.precisions * distances).T)

    def _load_state(self, state: dict[str, Any]) -> None:
        super()._load_state(state)
        center_count, input_count = len(self.centers), len(self.inputs.features.indices)
        if not (
            self.centers.shape == (center_count, *self.precisions.shape)
            and self.coefficients.shape == (*self.intercepts.shape, center_count)
            and self.inputs.knots.shape == self.inputs.knot_coordinates.shape
            and len(self.precisions) == len(self.inputs.knots) == input_count
        ):
            raise ValueError("the arrays of its kernel model have inconsistent shapes")
