"""Public preprocessing: `TableEncoder` and `time_split`."""
