"""The list of checks, in the order in which their diagnostics are shown."""

from .._context import ReportContext
from ._columns import check_identifiers, check_missing_codes
from ._dependent_rows import check_duplicates, check_leading_dates, check_repeated_subjects
from ._diagnostic import Diagnostic
from ._drift import check_holdout_drift, check_new_row_shift
from ._performance import check_rare_classes, check_recall, check_score_gap, check_skill
from ._target_leakage import check_target_leakage

_CHECKS = (
    check_target_leakage,
    check_skill,
    check_missing_codes,
    check_identifiers,
    check_repeated_subjects,
    check_duplicates,
    check_leading_dates,
    check_score_gap,
    check_holdout_drift,
    check_new_row_shift,
    check_rare_classes,
    check_recall,
)


def run_checks(context: ReportContext) -> list[Diagnostic]:
    return [diagnostic for check in _CHECKS for diagnostic in check(context)]
