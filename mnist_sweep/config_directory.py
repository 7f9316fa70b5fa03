"""Where the config files are: beside the package in a checkout, and inside it in a wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
CONFIG_DIRECTORY = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
