import pytest

from mnist_sweep.train.engines.graph.safety import HostSnapshot
from mnist_sweep.train.engines.torch_engine import TorchTrainer, iter_steps
from tests.specs import create_noise_dataset, create_spec
from tests.train.gpu.groups import create_epoch_inputs, create_initial_state, user_model


def inspect_step(name):
    """Return whether the model's second step keeps its Python state, and whether it draws."""
    spec = create_spec(create_noise_dataset(), model=user_model(name))
    trainer = TorchTrainer(spec, create_noise_dataset(), create_initial_state(spec), "cpu")
    inputs = create_epoch_inputs(spec, create_noise_dataset(), 1)
    with trainer.session():
        steps = iter_steps(trainer.prepare_steps(inputs), len(inputs.indices))
        trainer.network.layers[3].eval()  # on a CPU, dropout draws from the host's generator
        trainer.run_step(*next(steps))
        snapshot = HostSnapshot(trainer)
        trainer.run_step(*next(steps))
        return snapshot.is_current(trainer), snapshot.has_drawn_numbers()


def test_updating_tensors_in_place_is_repeatable():
    assert inspect_step("Plain") == (True, False)


@pytest.mark.parametrize(
    "name",
    ["CountsSteps", "CountsInGlobal", "CountsInClass", "RebindsBuffer", "DrawsFromOwnGenerator"],
)
def test_a_change_of_python_state_is_detected(name):
    assert inspect_step(name) == (False, False)


@pytest.mark.parametrize("name", ["DrawsFromPython", "DrawsFromNumpy", "DrawsOnHost"])
def test_a_draw_from_a_host_generator_is_detected(name):
    assert inspect_step(name) == (True, True)
