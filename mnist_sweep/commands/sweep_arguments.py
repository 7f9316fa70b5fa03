"""The arguments that `compare`, `plot` and `report` share."""

import argparse


def add_sweep_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directories", nargs="*", metavar="DIR", help="default: the newest sweep")
    parser.add_argument(
        "--allow-code",
        action="store_true",
        help="run a stored custom model, to evaluate trials that lack per-image predictions",
    )


def add_where_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="only the trials with this value, or one of several (lr=0.1,0.01); may be repeated",
    )
