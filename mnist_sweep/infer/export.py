"""Converts a trained network to one ONNX file."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Iterator

import torch

from mnist_sweep.infer.model import build_model
from mnist_sweep.infer.trial import Trial
from mnist_sweep.messages import UserError


def export_onnx(trial: Trial) -> bytes:
    """Return a graph from `images`, (batch, channel, y, x) floats from 0 to 1, to `logits`."""
    model, info = build_model(trial), trial.spec.info
    try:
        with _silence_libraries():
            program = torch.onnx.export(
                model,
                (torch.zeros(2, *info.shape),),  # with one image, the batch size would be fixed
                input_names=["images"],
                output_names=["logits"],
                dynamic_shapes=({0: torch.export.Dim("batch")},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UserError(f"PyTorch cannot export trial {trial.record.id}: {reason}") from None
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which have local paths
    program.model.metadata_props.update(trial=trial.record.id, classes=json.dumps(info.classes))
    content: bytes = program.model_proto.SerializeToString()
    return content


@contextlib.contextmanager
def _silence_libraries() -> Iterator[None]:
    """The exporter logs, warns and prints about its internals, on which a user cannot act."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            yield
    finally:
        logging.disable(previous_level)
