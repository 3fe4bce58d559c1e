"""The HTML report on a fitted model.

`_context` caches the measurements, `_checks` derives diagnostics from them, `_sections` derives
text and charts, and `_page` renders both with `_templates`.
"""
