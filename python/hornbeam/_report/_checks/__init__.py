"""The checks behind `Report.worries`. Each yields a `Diagnostic` for a problem that it finds."""
