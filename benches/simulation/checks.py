"""A false alarm is a finding on a clean table. A miss is a flawed table without its finding."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

import hornbeam as hb
from hornbeam._report._checks._runner import run_checks
from hornbeam._report._context import ReportContext

from . import populations
from .populations import Sample

ROW_COUNT = 600
DAYS = np.arange(ROW_COUNT)
IS_LATE = DAYS >= 0.8 * ROW_COUNT
DATES = pl.Series(DAYS + 19_000).cast(pl.Date)

type Generator = Callable[[np.random.Generator], Sample]


def sample_with_dates(rng: np.random.Generator) -> Sample:
    X, y = populations.sample_regression(rng, ROW_COUNT)
    return X.with_columns(day=DATES), y


def sample_copy_of_target(rng: np.random.Generator) -> Sample:
    X, y = populations.sample_regression(rng, ROW_COUNT)
    return X.with_columns(tax=y / 5), y


def sample_noisy_copy(rng: np.random.Generator) -> Sample:
    X, y = populations.sample_regression(rng, ROW_COUNT)
    return X.with_columns(estimate=y + 0.35 * rng.normal(size=ROW_COUNT)), y


def sample_target_parts(rng: np.random.Generator) -> Sample:
    X, y = populations.sample_regression(rng, ROW_COUNT)
    part = y / 2 + rng.normal(size=ROW_COUNT)
    return X.with_columns(members=part, guests=y - part), y


def sample_filled_for_positives(rng: np.random.Generator) -> Sample:
    X, y = populations.sample_imbalanced(rng, ROW_COUNT)
    is_filled = y & (rng.random(ROW_COUNT) < 0.5)
    return X.with_columns(refund=np.where(is_filled, rng.random(ROW_COUNT), np.nan)), y


def sample_repeated_subjects(rng: np.random.Generator) -> Sample:
    X, y = populations.sample_regression(rng, ROW_COUNT)
    subjects = rng.permutation(DAYS // 10)
    effects = 1.5 * rng.normal(size=ROW_COUNT)[subjects]
    return X.with_columns(code=pl.Series([f"S{index}" for index in subjects])), y + effects


def sample_trend(rng: np.random.Generator) -> Sample:
    return populations.add_trend(populations.sample_regression(rng, ROW_COUNT), DAYS)


def sample_row_numbers(rng: np.random.Generator) -> Sample:
    X, y = populations.sample_regression(rng, ROW_COUNT)
    return X.with_columns(reference=7 * DAYS), y


def sample_copies(rng: np.random.Generator) -> Sample:
    X, y = populations.sample_balanced(rng, ROW_COUNT - 100)
    return pl.concat([X, X[:100]]), np.r_[y, y[:100]]


def sample_missing_code(rng: np.random.Generator) -> Sample:
    X, y = populations.sample_regression(rng, ROW_COUNT)
    return X.with_columns(X["age"].scatter(range(9), -999)), y


def sample_level_shift(rng: np.random.Generator) -> Sample:
    X, y = sample_with_dates(rng)
    return X, y + 2 * IS_LATE


def sample_feature_drift(rng: np.random.Generator) -> Sample:
    X, y = sample_with_dates(rng)
    return X.with_columns(noise=X["noise"] + 2 * IS_LATE), y


def sample_rare_class(rng: np.random.Generator) -> Sample:
    X, y = populations.sample_regression(rng, ROW_COUNT)
    return X, y > np.quantile(y, 0.98)


def sample_weak_minority(rng: np.random.Generator) -> Sample:
    X, signal = populations.sample_features(rng, ROW_COUNT)
    return X, 0.4 * signal + rng.logistic(size=ROW_COUNT) > 2.2


#: Each table's generator, and its `time` column.
CLEAN_TABLES: dict[str, tuple[Generator, str | None]] = {
    "regression with a date": (sample_with_dates, None),
    "regression with time": (sample_with_dates, "day"),
    "skewed target": (lambda rng: populations.sample_skewed(rng, ROW_COUNT), None),
    "one dominant cause": (lambda rng: populations.sample_dominant_cause(rng, ROW_COUNT), None),
    "two classes": (lambda rng: populations.sample_balanced(rng, ROW_COUNT), None),
    "discrete columns": (lambda rng: populations.sample_discrete(rng, ROW_COUNT), None),
}
#: Each flaw's expected kind of finding, generator, and `time` column.
FLAWED_TABLES: dict[str, tuple[str, Generator, str | None]] = {
    "a multiple of the target": ("leak", sample_copy_of_target, None),
    "a noisy copy of the target": ("leak", sample_noisy_copy, None),
    "two columns that sum to the target": ("leak", sample_target_parts, None),
    "a column filled for half of the positives": ("leak", sample_filled_for_positives, None),
    "random labels": (
        "no_skill",
        lambda rng: populations.sample_random_labels(rng, ROW_COUNT),
        None,
    ),
    "-999 in 9 rows": ("missing_code", sample_missing_code, None),
    "a serial number": ("id", sample_row_numbers, None),
    "60 subjects of 10 rows": ("repeated_id", sample_repeated_subjects, None),
    "100 copied rows": ("duplicates", sample_copies, None),
    "a trend, without time": ("time", sample_trend, None),
    "a shift in the latest targets": ("gap", sample_level_shift, "day"),
    "a shift in the latest features": ("drift", sample_feature_drift, "day"),
    "a 2% class": ("rare_class", sample_rare_class, None),
    "an 11% class with a weak signal": ("low_recall", sample_weak_minority, None),
}


def build_context(generate: Generator, time: str | None, seed: int) -> ReportContext:
    X, y = generate(np.random.default_rng(seed))
    forest = hb.RandomForestRegressor if y.dtype.kind == "f" else hb.RandomForestClassifier
    return ReportContext(forest(40, random_state=seed).fit(X, y), X, y, target="y", time=time)


def find_kinds(context: ReportContext) -> set[str]:
    return {diagnostic.kind for diagnostic in run_checks(context)}


def format_rows(seeds: range) -> Iterator[str]:
    alarms, alarmed_tables, noise_count = Counter[str](), Counter[str](), 0
    for name, (generate, time) in CLEAN_TABLES.items():
        for seed in seeds:
            context = build_context(generate, time, seed)
            alarms.update(kinds := find_kinds(context))
            alarmed_tables[name] += bool(kinds)
            noise = {"age", "noise", "sparse", "day", "c", "d"}
            noise_count += any(column.name in noise for column in context.significant_columns)
    clean_count = len(CLEAN_TABLES) * len(seeds)
    yield "| check | flaw | misses | false alarms |\n|---|---|--:|--:|"
    for flaw, (kind, generate, time) in FLAWED_TABLES.items():
        misses = np.mean([kind not in find_kinds(build_context(generate, time, s)) for s in seeds])
        yield f"| `{kind}` | {flaw} | {misses:.0%} | {alarms[kind] / clean_count:.1%} |"
    yield f"| importance | a noise column is significant | | {noise_count / clean_count:.1%} |"
    yield "\n| clean table | any false alarm |\n|---|--:|"
    for name in CLEAN_TABLES:
        yield f"| {name} | {alarmed_tables[name] / len(seeds):.0%} |"
