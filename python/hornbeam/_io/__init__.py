"""Tables in files: their rows, their header, and the type of each column."""
