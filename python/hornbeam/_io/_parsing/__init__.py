"""Conversion of string columns to typed columns."""
