"""The keys of an estimator in a model file."""

# The keys of a stored tree estimator.
PARAMETERS_KEY = "parameters"
STATE_KEY = "fit"
# The keys of a stored `LogTargetRegressor`.
INNER_ESTIMATOR_KEY = "fitted"
LOG_OFFSET_KEY = "offset"
