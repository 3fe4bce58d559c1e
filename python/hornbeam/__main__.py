"""`python -m hornbeam` is the `hornbeam` command."""

from ._cli._main import start

if __name__ == "__main__":
    start()
