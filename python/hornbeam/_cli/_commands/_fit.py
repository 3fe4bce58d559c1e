"""`hornbeam fit`: reads a file, fits and saves a model, and prints a summary of its score."""

import sys
from argparse import Namespace
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from ..._io._batch import Batch
from ..._io._formats._parquet import sample_parquet
from ..._io._names import find_name, format_values
from ..._io._read_table import read_file
from ..._io._sources import prefix_errors
from .._column_params import build_column_params
from .._conversion import convert_to_labels, convert_to_numbers, infer_task
from .._kind_targets import check_kind_flags, convert_kind_table
from .._labeled_table import LabeledTable, build_labeled_table, resolve_max_samples
from .._losses import check_loss_domain, get_loss_task, resolve_loss_params
from .._models import get_class_name, unwrap_log_target
from .._notes import print_notes
from .._output_paths import check_outputs, remove_compression_suffix
from .._read_config import ReadConfig
from .._reading_flags import build_read_options
from .._time_calibration import calibrate_on_later_rows


def run(args: Namespace) -> None:
    data_path = args.data_path
    model_path = args.output or Path(remove_compression_suffix(data_path).stem + ".hornbeam")
    check_outputs([model_path, args.report], [data_path])
    check_kind_flags(args)
    if loss_params := resolve_loss_params(args):
        args.model = "boosting"
    if args.max_samples is not None and args.model in ("tree", "boosting", "ensemble"):
        raise ValueError(f"--max-samples is for forests, not for --model {args.model}")
    if args.time_budget is not None:
        if args.model not in ("auto", "ensemble") or args.max_samples is not None:
            raise ValueError("--time-budget is for --model ensemble or auto, without --max-samples")
        if not args.time_budget > 0:
            raise ValueError(f"--time-budget needs a positive number, not {args.time_budget}")
    with prefix_errors(data_path):
        sample = None if args.max_samples is None else sample_parquet(data_path, args.target)
    table, config, notes = _read_training_table(args, sample)
    if config.indicator_column is not None:
        _fit_kind_model(args, table, config, notes, model_path)
        return
    with prefix_errors(data_path):
        task, task_reason = _resolve_task(table, config, args, loss_params.get("loss"))
        table = _convert_target(table, task, is_log_target=args.log_target)
        if loss_params:
            check_loss_domain(loss_params, table.y, table.weights)
    print_notes(notes)

    # The remaining imports load scikit-learn, which takes a second. Input errors come before it.
    _import_sklearn_without_pandas()
    from ..._report._context import ReportContext
    from .._summary import Summary, check_and_write_report

    model = _create_estimator(table, config, task, args, loss_params)
    if sample is None:
        has_time_folds = args.model == "ensemble" and table.time is not None
        time_option = {"time": table.time} if has_time_folds else {}
        model.fit(table.X, table.y, **table.fit_options, **time_option)
    else:
        from .._streaming_fit import fit_streaming

        table, streaming_notes = fit_streaming(model, data_path, config, table, task)
        print_notes(streaming_notes)
        notes += streaming_notes
    estimator = unwrap_log_target(model)
    estimator._state = replace(estimator._state, read_config=config.to_dict())
    context = ReportContext(model, table.X, table.y, rows="train", **table.report_options)
    if context.holdout_set is not None:
        calibrate_on_later_rows(estimator, context.holdout_set)
    model.save(model_path)

    diagnostics = check_and_write_report(context, notes, data_path, args.report)
    row_count = context.n_rows if sample is None else estimator._state.bags.n_rows
    summary = Summary(context, diagnostics, row_count, {"model": model_path, "report": args.report})
    print(summary.format_json(notes) if args.json else summary.format_text(task_reason))


def _fit_kind_model(
    args: Namespace, table: LabeledTable, config: ReadConfig, notes: list[str], model_path: Path
) -> None:
    """Fit, save and summarize a survival or causal forest."""
    with prefix_errors(args.data_path):
        table = convert_kind_table(table, config)
    print_notes(notes)
    _import_sklearn_without_pandas()
    from .._kind_models import KindSummary, fit_kind_model

    model = fit_kind_model(table, config, args)
    model.save(model_path)
    summary = KindSummary(model, table, config, "train")
    if args.report is not None:
        summary.write_report(notes, args.data_path, args.report)
    paths = {"model": model_path, "report": args.report}
    print(summary.format_json(notes, paths) if args.json else summary.format_text(paths))


def _read_training_table(
    args: Namespace, sample: Batch | None
) -> tuple[LabeledTable, ReadConfig, list[str]]:
    """Read the whole file, or only `sample`. Also return how it was read, and notes."""
    options = build_read_options(args)
    roles = {
        role: getattr(args, role)
        for role in ("target", "time", "weight", "group", "exposure", "event", "treatment")
    }
    role_names = {name.casefold() for name in roles.values() if name is not None}
    skipped = [name for name in args.drop if name.casefold() not in role_names]
    file = read_file(args.data_path, options, skipped, sample)
    with prefix_errors(args.data_path):
        roles = {role: name and find_name(name, file.names) for role, name in roles.items()}
        dropped = {find_name(name, file.names) for name in args.drop}
        target, *other_roles = roles.values()
        if target in (*dropped, *other_roles):
            raise ValueError(f"{target!r} is the target, so no other flag may name it")
        if file.frame.is_empty():
            raise ValueError("the file has no data rows")
        nonempty = set(file.frame.columns)
        for name in roles.values():
            if name is not None and name not in nonempty:
                raise ValueError(f"column {name!r} has no values")
        excluded = {name for role, name in roles.items() if role != "time"} | dropped
        features = [name for name in file.frame.columns if name not in excluded]
        if not features:
            raise ValueError(f"no column is left to predict {target!r} from")
        notes = list(file.notes)
        if empty := [name for name in file.names if name not in nonempty and name not in dropped]:
            notes.append(f"Dropped empty columns: {format_values(empty)}.")
        categorical = [find_name(name, file.names) for name in args.categorical]
        options = replace(options, categorical=categorical)
        config = ReadConfig(
            **roles,
            positive=args.positive,
            column_names=file.names,
            options=options,
            formats=file.formats,
        )
        if sample is not None:
            # The streaming fit validates the other roles and counts dropped rows in the whole file.
            return build_labeled_table(file.frame, ReadConfig(target), features, []), config, notes
        table = build_labeled_table(file.frame, config, features, notes)
        if len(table.y) < 3:
            raise ValueError(f"a model needs at least 3 rows, but there are {len(table.y)}")
        if table.time is not None and table.time.n_unique() == 1:
            raise ValueError(f"--time needs at least 2 distinct times, but {config.time!r} has 1")
    return table, config, notes


def _resolve_task(
    table: LabeledTable, config: ReadConfig, args: Namespace, loss: str | None
) -> tuple[str, str]:
    """Return the task, and the reason for it to show in the summary."""
    if args.log_target:
        if args.task == "classification":
            raise ValueError("--log-target is for regression, not for --task classification")
        return "regression", "on a log scale"
    if loss is not None:
        return get_loss_task(loss), f"with the {loss} loss"
    if args.task is not None or config.target in config.options.categorical:
        return args.task or "classification", "as requested"
    return infer_task(table.y)


def _convert_target(table: LabeledTable, task: str, *, is_log_target: bool) -> LabeledTable:
    y = table.y
    if y.n_unique() == 1:
        raise ValueError(f"{y.name!r} is {y[0]!r} in every row, so there is nothing to learn")
    y = convert_to_numbers(y, "regression") if task == "regression" else convert_to_labels(y)
    if is_log_target and (y < 0).any():
        raise ValueError(f"--log-target needs numbers >= 0, but {y.name!r} has {y.min()!r}")
    return replace(table, y=y)


def _create_estimator(
    table: LabeledTable, config: ReadConfig, task: str, args: Namespace, loss_params: dict[str, Any]
) -> Any:
    package = import_module("hornbeam")
    # AutoForest has no `max_samples`.
    choice = "forest" if args.max_samples is not None and args.model == "auto" else args.model
    column_params = build_column_params(table.X.columns, config, args.text)
    estimator_class = getattr(package, get_class_name(choice, task))
    model = estimator_class(random_state=args.seed, **column_params, **loss_params)
    if args.max_samples is not None:
        model.set_params(max_samples=resolve_max_samples(args.max_samples, table.groups))
    if args.time_budget is not None:
        model.set_params(time_budget=args.time_budget)
    return package.LogTargetRegressor(model) if args.log_target else model


def _import_sklearn_without_pandas() -> None:
    """scikit-learn spends a fifth of its import time on pandas, which no command uses."""
    if "pandas" not in sys.modules:
        sys.modules["pandas"] = None  # type: ignore[assignment]
        try:
            import_module("sklearn")
        finally:
            del sys.modules["pandas"]
