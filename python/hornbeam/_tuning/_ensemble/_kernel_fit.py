"""Fits a kernel model: length scales by marginal likelihood, then Nyström ridge regression."""

from itertools import islice

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular
from scipy.optimize import minimize
from scipy.special import log_softmax

from ..._estimators._early_stopping import find_dominant_weights
from ..._model._fingerprint import compute_prior
from ..._model._weighted._kernel import GaussianKernel, KernelInputs, KernelModel
from ..._utils._typing import Array, Floats
from ._features import iterate_leading_features, select_inputs
from ._folds import Fold
from ._tasks import TaskContext

_MAX_INPUTS = 20
_KNOT_COUNT = 33
_MAX_TUNING_ROWS = 300
_MAX_TUNING_STEPS = 15
_MIN_CENTERS, _CENTERS_AT_UNIT_NOISE, _MAX_CENTERS = 150, 150, 1000
_MAX_BINARY_CENTERS, _MULTICLASS_CENTERS = 300, 600
# Where classes are separable, a smaller penalty makes the log-odds overconfident.
_MIN_CLASSIFIER_PENALTY = 0.1
_MIN_RELATIVE_PRECISION = 0.003
_MAX_FIT_ROWS = 10_000
_MAX_SOFTMAX_STEPS = 10
_BLOCK_ROWS = 128
_CURVATURE_FACTOR = 3.0
# Added to the target before the logarithm, as a fraction of its mean.
_LOG_OFFSET = 0.01
# The strength of the Gaussian prior of each log precision, around its initial value.
_PRIOR_PRECISION = 0.2


def fit_kernel_model(
    fold: Fold, importances: Floats, context: TaskContext, *, has_log_link: bool = False
) -> KernelModel | None:
    """Regress the target on the leading features; `None` if there is none or `y` is constant."""
    leading = islice(iterate_leading_features(fold, importances), _MAX_INPUTS)
    indices, classes = [index for index, _, _ in leading], fold.dataset.classes
    rows = np.random.default_rng(fold.seed).permutation(fold.training_rows)[:_MAX_FIT_ROWS]
    sample = fold.dataset.to_subset().take_rows(rows)
    y, weights = sample.y, np.ones(len(rows)) if sample.weights is None else sample.weights
    if not indices or np.ptp(y) == 0:
        return None
    weights = weights / weights.max()
    weights /= weights[~find_dominant_weights(weights)].mean()
    if has_log_link:
        y = np.log(y + _LOG_OFFSET * y.mean())
    prior = compute_prior(y, None if classes is None else len(classes), weights)
    targets = y[:, None] if classes is None else y[:, None] == np.arange(len(classes))
    residuals = targets - prior
    scale = np.abs(residuals).max()
    scale *= (residuals / scale).std()

    features = select_inputs(fold, indices)
    maps = map(_fit_coordinate_map, features.read_values(sample.features).T)
    inputs = KernelInputs(features, *map(np.array, zip(*maps, strict=True)))
    coordinates, relevance = (
        inputs.compute_coordinates(sample.features),
        importances[indices] ** 0.5,
    )
    precisions, penalty = _tune_kernel(
        coordinates[:_MAX_TUNING_ROWS],
        residuals[:_MAX_TUNING_ROWS, int(len(prior) == 2) :] / scale,
        features.is_categorical,
        0.5 * relevance / relevance.sum(),
        context,
    )
    is_used = precisions >= _MIN_RELATIVE_PRECISION * precisions.max()
    inputs, precisions = inputs.select_inputs(is_used), precisions[is_used]
    coordinates, features = coordinates[:, is_used], inputs.features
    # More centers only pay where there is little noise.
    center_count = int(np.clip(_CENTERS_AT_UNIT_NOISE / penalty**0.4, _MIN_CENTERS, _MAX_CENTERS))
    if classes is not None:
        penalty, center_count = (
            max(penalty, _MIN_CLASSIFIER_PENALTY),
            _MULTICLASS_CENTERS if len(classes) > 2 else min(center_count, _MAX_BINARY_CENTERS),
        )
    centers = np.unique(coordinates[:center_count], axis=0)
    kernel = GaussianKernel(centers, precisions, features.is_categorical)

    def compute_design(block: Floats) -> Floats:
        context.check_cancelled()
        return kernel.compute_values(block)

    blocks = np.array_split(coordinates, 1 + len(rows) // _BLOCK_ROWS)
    design, regularizer = np.concatenate(list(map(compute_design, blocks))), compute_design(centers)
    if classes is None:
        solution = _solve_ridge(design, penalty * regularizer, residuals / scale, weights) * scale
        return KernelModel(inputs, precisions, centers, solution.T.copy(), prior)
    # This penalty for probabilities equals one for log-odds, at the curvature of a typical row.
    regularizer *= penalty * scale**2 * _CURVATURE_FACTOR
    logs = np.log(prior + 0.01 / len(rows))
    solution = _solve_softmax(design, regularizer, logs, targets, weights, context)
    if len(classes) == 2:
        logs, solution = logs - logs[::-1], solution - solution[:, ::-1]
    return KernelModel(inputs, precisions, centers, solution.T.copy(), logs)


def _factorize(matrix: Floats) -> Floats:
    """Return the lower Cholesky factor of a nearly singular positive semidefinite `matrix`."""
    jitter = 1e-13 * np.trace(matrix) + 1e-13
    return np.asarray(cholesky(matrix + jitter * np.eye(len(matrix)), lower=True))


def _solve_ridge(design: Floats, regularizer: Floats, targets: Floats, weights: Floats) -> Floats:
    """`design` is overwritten."""
    roots = np.sqrt(weights[:, None])
    design *= roots
    factor = _factorize(design.T @ design + regularizer)
    return np.asarray(cho_solve((factor, True), design.T @ (roots * targets)))


def _solve_softmax(
    design: Floats,
    regularizer: Floats,
    intercepts: Floats,
    indicators: Array,
    weights: Floats,
    context: TaskContext,
) -> Floats:
    """Minimize the penalized log loss, preconditioned by the Hessian of a sample of the rows."""
    sample = design[: 4 * len(regularizer)]
    curvature = 0.5 * indicators.var(axis=0).mean() * len(design) / len(sample)
    factor = _factorize(curvature * (sample.T @ sample) + regularizer)

    def to_coefficients(parameters: Floats) -> Floats:
        whitened = parameters.reshape(len(factor), -1)
        return np.asarray(
            solve_triangular(factor, whitened, lower=True, trans="T", check_finite=False)
        )

    def compute_objective(parameters: Floats) -> tuple[float, Floats]:
        context.check_cancelled()
        coefficients = to_coefficients(parameters)
        logs = log_softmax(intercepts + design @ coefficients, axis=1)
        penalties = regularizer @ coefficients
        gradient = ((weights[:, None] * (np.exp(logs) - indicators)).T @ design).T + penalties
        loss = (coefficients * penalties).sum() / 2 - (weights * logs[indicators]).sum()
        return loss, solve_triangular(factor, gradient, lower=True, check_finite=False).ravel()

    start = np.zeros(len(factor) * indicators.shape[1])
    options = {"maxiter": _MAX_SOFTMAX_STEPS, "ftol": 1e-3}
    result = minimize(compute_objective, start, jac=True, method="L-BFGS-B", options=options)
    return to_coefficients(result.x)


def _fit_coordinate_map(values: Floats) -> tuple[Floats, Floats]:
    """Return the knots of a map that averages scaling and ranking, which shortens long tails."""
    values = values[np.abs(values) < 1e300]
    if not len(values) or np.ptp(values) == 0:
        return np.zeros(_KNOT_COUNT), np.zeros(_KNOT_COUNT)
    knots = np.quantile(values, np.linspace(0, 1, _KNOT_COUNT))
    scaled = (knots - knots[0]) / (knots[-1] - knots[0])
    ranks = (knots.searchsorted(knots, "left") + knots.searchsorted(knots, "right")) / 2
    coordinates = scaled + ranks / _KNOT_COUNT
    mapped = np.interp(values, knots, coordinates)
    return knots, (coordinates - mapped.mean()) / mapped.std()


def _tune_kernel(
    coordinates: Floats,
    targets: Floats,
    is_categorical: Array,
    initial_precisions: Floats,
    context: TaskContext,
) -> tuple[Floats, float]:
    """Return the precisions and the noise-to-signal ratio of the most likely Gaussian process."""
    row_count, output_count = targets.shape
    columns = np.ascontiguousarray(coordinates.T, np.float32)
    distances = np.square(columns[:, :, None] - columns[:, None, :]).reshape(len(columns), -1)
    distances[is_categorical] = distances[is_categorical] != 0
    start = np.log([*initial_precisions, 0.2])

    def compute_objective(parameters: Floats) -> tuple[float, Floats]:
        """Return the negative log posterior, with the signal variance profiled out."""
        context.check_cancelled()
        precisions, noise = np.exp(parameters[:-1]), np.exp(parameters[-1])
        exponents = -precisions.astype(np.float32) @ distances
        kernel = np.exp(np.maximum(exponents, -40)).reshape(row_count, row_count)
        factor, _ = lapack.dpotrf(kernel + noise * np.eye(row_count), lower=True)
        log_determinant = 2 * np.log(np.diag(factor)).sum()
        inverse, _ = lapack.dpotri(factor, lower=True)
        inverse += np.tril(inverse, -1).T
        solution = inverse @ targets
        variance = (solution * targets).mean() + 1e-12
        slopes = (output_count * inverse - solution @ solution.T / variance) / 2
        by_precision = distances @ (slopes * kernel).astype(np.float32).ravel()
        gradient = np.append(-precisions * by_precision, noise * np.trace(slopes))
        loss = output_count * (row_count * np.log(variance) + log_determinant) / 2
        deviations = parameters - start
        loss += _PRIOR_PRECISION * (deviations**2).sum() / 2
        return loss / row_count, (gradient + _PRIOR_PRECISION * deviations) / row_count

    bounds = [*[(-12.0, 3.0)] * len(distances), (-8.0, 5.0)]
    options = {"maxfun": _MAX_TUNING_STEPS, "maxiter": _MAX_TUNING_STEPS, "ftol": 1e-3}
    result = minimize(
        compute_objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return np.exp(result.x[:-1]), float(np.exp(result.x[-1]))
