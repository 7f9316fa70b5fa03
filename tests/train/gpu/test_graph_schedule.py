"""The graph engine's order of steps, on the CPU: a stand-in for a graph runs them again."""

import contextlib
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from mnist_sweep.train.engines.graph import engine as graph_engine
from mnist_sweep.train.engines.torch_engine import TorchTrainer
from tests.specs import create_noise_dataset, create_spec, mlp
from tests.train.gpu.groups import create_epoch_inputs, create_initial_state, user_model

DATA = create_noise_dataset()  # 72 training images


@pytest.fixture(autouse=True)
def fake_cuda(monkeypatch):
    for name in ("Stream", "current_stream", "set_stream"):
        monkeypatch.setattr(torch.cuda, name, Mock())
    monkeypatch.setattr(torch.cuda, "default_generators", [Mock()])
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(graph_engine, "forbid_synchronization", contextlib.nullcontext)
    monkeypatch.setattr(graph_engine, "capture_graph", lambda run: SimpleNamespace(replay=run))


def test_replays_and_eager_steps_cover_each_step_once_and_in_order():
    common = {"model": mlp(8, dropout=0.5), "lr_schedule": {"kind": "cosine"}}
    specs = [create_spec(DATA, batch_size=size, **common) for size in (4, 7, 9)]
    specs.append(create_spec(DATA, batch_size=4, model=user_model("CountsSteps")))
    engine = graph_engine.GraphEngine(DATA, "cpu")
    trainers = [TorchTrainer(spec, DATA, create_initial_state(spec), "cpu") for spec in specs]
    for spec in specs:
        engine.add_trial(spec, create_initial_state(spec))
    for epoch in (1, 2):
        inputs = {spec.id: create_epoch_inputs(spec, DATA, epoch) for spec in specs}
        totals = engine.train_epoch(inputs)
        for spec, trainer in zip(specs, trainers, strict=True):
            assert totals[spec.id] == pytest.approx(trainer.train_epoch(inputs[spec.id]))
    assert [bool(trial.graph) for trial in engine.trials.values()] == [True, True, False, False]
    for spec, trainer in zip(specs, trainers, strict=True):
        for key, expected in trainer.export_state().weights.items():
            np.testing.assert_allclose(engine.export_state(spec.id).weights[key], expected, 1e-5)
