"""Parses the flags of the sweep command, which are Hydra's."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from mnist_sweep.messages import UserError


@dataclass
class Arguments:
    overrides: list[str] = field(default_factory=list)
    multirun: bool = False
    run: bool = False  # the default mode; accepted as in Hydra
    config_dir: Path | None = None
    config_name: str = "config"
    cfg: str | None = None  # the part of the config to print: `job`, `hydra` or `all`
    resolve: bool = False
    package: str | None = None
    info: str | bool | None = None  # set by the flags that Hydra itself answers


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; settings are typed as key=value, and --help lists them")


def parse_arguments(words: Sequence[str]) -> Arguments:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--run", "-r", action="store_true")
    parser.add_argument("--config-dir", "-cd", type=Path)
    parser.add_argument("--config-name", "-cn", default="config")
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("--package", "-p")
    parser.add_argument("--info", "-i", nargs="?", const="all")
    parser.add_argument("--hydra-help", dest="info", action="store_true")
    parser.add_argument("--shell-completion", "-sc", dest="info", action="store_true")
    return Arguments(**vars(parser.parse_intermixed_args(words)))
