"""The loss that a boosted model minimizes, and the targets that it accepts."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from .._serialization._records import Storable, StoredAs
from .._utils._typing import Floats

type RegressionLoss = Literal[
    "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"
]

REGRESSION_LOSSES: tuple[RegressionLoss, ...] = get_args(RegressionLoss.__value__)
LOG_LINK_LOSSES = ("poisson", "gamma", "tweedie")


@dataclass(frozen=True)
class Objective(Storable, stored_as="Objective"):
    """A loss, its parameter, and whether the model was fitted with an offset."""

    loss: Annotated[RegressionLoss | Literal["log_loss"], StoredAs("loss")]
    #: The quantile, the Tweedie power or the Huber threshold.
    parameter: Annotated[float | None, StoredAs("parameter")] = None
    has_offset: Annotated[bool, StoredAs("has_offset")] = False

    @property
    def variance_power(self) -> float | None:
        """The Tweedie power of a loss with a log link, and `None` for any other."""
        return {"poisson": 1.0, "gamma": 2.0, "tweedie": self.parameter}.get(self.loss)

    @property
    def quantile(self) -> float | None:
        """The quantile that the model's metric rewards, if any."""
        return {"absolute_error": 0.5, "huber": 0.5, "quantile": self.parameter}.get(self.loss)

    @property
    def metric_name(self) -> str | None:
        """The metric that suits the loss, or `None` if the task's default does."""
        # The Huber loss itself is not comparable between fits, whose thresholds differ.
        if self.loss in ("absolute_error", "huber"):
            return "mae"
        if self.loss == "quantile":
            return "pinball_loss"
        return None if self.variance_power is None else f"{self.loss}_deviance"

    def check_targets(self, y: Floats, weights: Floats | None, name: str = "y") -> None:
        """Raise if a target with positive weight is outside the domain of the loss."""
        if self.loss not in LOG_LINK_LOSSES:
            return
        is_invalid = y <= 0 if self.loss == "gamma" else y < 0
        if weights is not None:
            is_invalid &= weights > 0
        if is_invalid.any():
            row = int(is_invalid.argmax())
            bound = "positive" if self.loss == "gamma" else "non-negative"
            advice = "; loss='tweedie' allows 0" if y[row] == 0 else ""
            raise ValueError(
                f"loss={self.loss!r} requires {bound} targets, but {name} is {float(y[row])!r} in "
                f"row {row}{advice}"
            )
