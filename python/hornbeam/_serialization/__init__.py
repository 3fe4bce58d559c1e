"""Model files and pickles. `docs/development/file-format.md` specifies the encoding."""
