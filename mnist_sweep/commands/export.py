"""Save a trained network as ONNX."""

import argparse
from importlib.util import find_spec
from pathlib import Path

from mnist_sweep.commands.trained import add_trial_arguments
from mnist_sweep.infer.trial import open_trial
from mnist_sweep.messages import UserError, print_notice
from mnist_sweep.store.files import write_atomically
from mnist_sweep.store.sweep_store import SweepStore


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trial_arguments(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default="model.onnx",
        metavar="FILE",
        help="default: model.onnx",
    )


def run(arguments: argparse.Namespace) -> int:
    file = arguments.output
    if file.suffix.lower() != ".onnx":
        raise UserError(f"-o {file}: the name must end in .onnx; for PyTorch, use load_model")
    store = SweepStore.open(arguments.directory)
    trial = open_trial(store, arguments.trial, allow_code=arguments.allow_code)
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise UserError("export needs the onnx extra: pip install onnx onnxscript")

    from mnist_sweep.infer.export import export_onnx

    print_notice(f"Using {store.root}, {trial.caption}")
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, export_onnx(trial))
    shape = ", ".join(map(str, trial.spec.info.shape))
    print_notice(f"Saved {file}: from images (batch, {shape}) with pixels from 0 to 1, to logits")
    return 0
