"""File formats: from bytes to batches of cells."""
