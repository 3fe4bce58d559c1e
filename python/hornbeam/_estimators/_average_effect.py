"""`AverageTreatmentEffect`."""

from dataclasses import dataclass

from scipy.special import stdtrit

from .._model._conformal import check_coverage


@dataclass(frozen=True)
class AverageTreatmentEffect:
    """An average effect and its uncertainty, returned by `CausalForest.average_treatment_effect`.

    Attributes
    ----------
    estimate : float
        The average effect on the outcome of being treated, or of one more unit of the treatment.
    stderr : float
        Its standard error, which allows for correlation within `groups`.
    degrees_of_freedom : int
        The effective number of rows or groups, minus 1.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, is_treated = [[x] for x in range(200)], [0, 1] * 100
    >>> model = hb.CausalForest(random_state=0).fit(X, [5, 7] * 100, treatment=is_treated)
    >>> round(model.average_treatment_effect().estimate, 1)
    2.0
    """

    estimate: float
    stderr: float
    degrees_of_freedom: int

    def compute_interval(self, coverage: float = 0.95) -> tuple[float, float]:
        """Return a confidence interval, from Student's t distribution.

        Parameters
        ----------
        coverage : float, default=0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        tuple of float
            The lower and upper bounds.

        Examples
        --------
        >>> import hornbeam as hb
        >>> lower, upper = hb.AverageTreatmentEffect(2.0, 0.5, 999).compute_interval()
        >>> round(lower, 2), round(upper, 2)
        (1.02, 2.98)
        """
        check_coverage(coverage)
        margin = float(stdtrit(self.degrees_of_freedom, (1 + coverage) / 2)) * self.stderr
        return self.estimate - margin, self.estimate + margin
