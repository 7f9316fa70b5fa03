"""List a network's layers, and draw their outputs for one image."""

import argparse
from pathlib import Path

import pandas as pd

from mnist_sweep.commands import trained
from mnist_sweep.infer.inputs import ModelInput, load_test_image, read_image
from mnist_sweep.infer.trial import open_trial
from mnist_sweep.messages import UserError, format_count, print_notice
from mnist_sweep.report.formats import render_table
from mnist_sweep.report.text import write_stdout
from mnist_sweep.store.files import reject_symlinks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    trained.add_trial_arguments(parser)
    parser.add_argument("image", nargs="?", metavar="IMAGE", help="default: test image 0")
    parser.add_argument("--index", type=int, metavar="N", help="a test image, counted from 0")
    parser.add_argument("--initial", action="store_true", help="show the network before training")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIRECTORY", help="default: DIR/figures/<trial>"
    )


def run(arguments: argparse.Namespace) -> int:
    words = [arguments.image] if arguments.image else []
    store, files = trained.open_store_and_paths(arguments.directory, words)
    trained.check_single_source(arguments.index, files)
    if len(files) > 1:
        raise UserError(f"{files[0]} is not a sweep directory, and inspect takes one image")
    trial = open_trial(
        store, arguments.trial, allow_code=arguments.allow_code, initial=arguments.initial
    )
    if files:
        sample = ModelInput(str(files[0]), read_image(trial.spec, files[0]), files[0])
    else:
        sample = load_test_image(trial.spec, arguments.index or 0)
    output_directory = arguments.output or store.root / "figures" / trial.record.id
    if not arguments.output:
        reject_symlinks([output_directory.parent, output_directory, *output_directory.glob("*")])

    from mnist_sweep.infer.model import build_model
    from mnist_sweep.infer.trace import trace_layers
    from mnist_sweep.report.figures.layers import draw_layers
    from mnist_sweep.report.figures.style import save_figure

    print_notice(f"Using {store.root}, {trial.caption}")
    model = build_model(trial)
    layers, logits = trace_layers(model, sample.image)
    rows = [_format_row("input", "", sample.image.shape, 0)]
    rows += [_format_row(x.name, x.kind, x.output.shape, x.parameter_count) for x in layers]
    total = format_count(sum(weight.numel() for weight in model.parameters()), "parameter")
    write_stdout(f"{render_table(pd.DataFrame(rows), 'table')}\n{total}\n")

    file_names, prefix = [], "initial_" if arguments.initial else ""
    class_names = trained.format_class_names(trial.spec.info.classes)
    for name, figure in draw_layers(sample, layers, logits, class_names, trial.caption):
        file_names.append(f"{prefix}{name}.png")
        save_figure(figure, output_directory / file_names[-1])
    print_notice(f"Saved in {output_directory}: {', '.join(file_names)}")
    return 0


def _format_row(
    name: str, kind: str, shape: tuple[int, ...], parameter_count: int
) -> dict[str, str]:
    output = "x".join(map(str, shape))
    return {"layer": name, "type": kind, "output": output, "parameters": f"{parameter_count:,}"}
