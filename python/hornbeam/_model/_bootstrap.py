"""The parameters that determine each tree's bag. The core regenerates a bag from the seed."""

import dataclasses
from typing import Annotated, Any

import numpy as np

from .. import _core
from .._data._base_dataset import BaseDataset
from .._serialization._records import Storable, StoredAs
from .._utils._frozen import frozen_dataclass
from .._utils._typing import Codes
from ._draw_weights import DrawWeights, compute_draw_weights


@frozen_dataclass
class BootstrapConfig(Storable, stored_as="Bags"):
    """The serializable arguments of a `_core.BagSampler`."""

    seed: Annotated[int, StoredAs("seed")]
    n_rows: Annotated[int, StoredAs("n_rows")]
    #: The indices of the rows with positive weight, or `None` for all rows.
    positive_rows: Annotated[Codes | None, StoredAs("positive_rows")]
    groups: Annotated[Codes | None, StoredAs("groups")]
    #: A count if `int`, a fraction if `float`, or `None` for as many draws as rows or groups.
    max_samples: Annotated[float | None, StoredAs("draws")]
    replace: Annotated[bool, StoredAs("replace")]
    #: `None` for uniform sampling.
    draw_weights: Annotated[DrawWeights | None, StoredAs("draw_weights")] = None
    #: Each row's group of duplicates, if a warm start kept bags that split them. A row is then
    #: out of bag only for the trees that sampled no row of its group.
    duplicate_groups: Annotated[Codes | None, StoredAs("duplicate_groups")] = None

    def create_sampler(self) -> _core.BagSampler:
        # Arrays deserialized from a network buffer may be unaligned.
        rows, groups, duplicate_groups = (
            None if codes is None else np.require(codes, requirements="A")
            for codes in (self.positive_rows, self.groups, self.duplicate_groups)
        )
        sampler = _core.BagSampler(
            self.seed, self.n_rows, rows, groups, self.max_samples, self.replace
        )
        if duplicate_groups is not None:
            sampler = sampler.with_duplicate_groups(duplicate_groups)
        if (weights := self.draw_weights) is None:
            return sampler
        return sampler.with_draw_weights(
            weights.strata.astype(np.uint16, casting="safe"),
            weights.stratum_weights.tolist(),
            weights.withheld_fraction,
            weights.is_exact,
        )

    def _dump_state(self) -> dict[str, Any]:
        state = super()._dump_state()
        if self.duplicate_groups is None:
            del state["duplicate_groups"]
        return state

    def _load_state(self, state: dict[str, Any]) -> None:
        super()._load_state(state)
        self.create_sampler()  # The core validates the fields.


def build_bootstrap_config(
    dataset: BaseDataset,
    seed: int,
    max_samples: float | None,
    *,
    replace: bool,
    duplicate_groups: Codes | None = None,
) -> BootstrapConfig:
    """Return a configuration that samples rows in proportion to the dataset's fit weights.

    `duplicate_groups` are sampled as whole groups, but an integer `max_samples` still counts rows.
    """
    groups, rows = dataset.groups, dataset.positive_rows
    if duplicate_groups is not None:
        groups = duplicate_groups
        if isinstance(max_samples, int):
            group_count = len(np.unique(groups if rows is None else groups[rows]))
            max_samples = max(1, round(max_samples * group_count / dataset.n_positive))
    config = BootstrapConfig(seed, dataset.n_rows, rows, groups, max_samples, replace)
    if not (dataset.has_fit_weights and (sampler := config.create_sampler()).has_oob_rows):
        return config
    has_groups = groups is not None
    result = compute_draw_weights(
        dataset.fetch_weight_chunks(),
        sampler.bag_size,
        replace=replace,
        has_groups=has_groups,
        task="regression" if dataset.classes is None else "classification",
    )
    if result is None:
        return config
    draw_weights, draw_count = result
    max_samples = max_samples if has_groups else draw_count
    return dataclasses.replace(config, max_samples=max_samples, draw_weights=draw_weights)
