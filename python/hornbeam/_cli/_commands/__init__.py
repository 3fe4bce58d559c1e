"""One module for each command. Each is imported on use, so `--help` and `predict` start quickly."""

from argparse import Namespace
from importlib import import_module


def run_command(args: Namespace) -> None:
    import_module(f"._{args.command}", __package__).run(args)
