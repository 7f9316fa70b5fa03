import numpy as np
import pytest
from PIL import Image
from scipy import signal

from mnist_sweep import UserError, load_model
from mnist_sweep.cli import dispatch_command
from mnist_sweep.infer.model import build_model
from mnist_sweep.infer.trace import trace_layers
from mnist_sweep.infer.trial import open_trial
from mnist_sweep.store.sweep_store import SweepStore
from tests.infer.stored_trials import define_custom_model, store_trial
from tests.specs import LINEAR, cnn, create_noise_dataset, mlp, sgd

LENET = cnn(channels=[20, 50], kernel=5, padding=0, hidden=[500])
ODD_NET = """
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.relu = nn.Conv2d(1, 1, 3, padding=1), nn.ReLU(inplace=True)
        self.rows, self.head = nn.GRU(8, 4, batch_first=True), nn.Linear(32, 3)

    def forward(self, images):
        twice = self.conv(self.relu(self.conv(images)))
        return self.head(self.rows(twice[:, 0])[0].flatten(1))
"""


@pytest.fixture
def inspect(tmp_path, capsys):
    """Train on noise and inspect; return the table's rows, its last line and the figures' names."""

    def run(model, shape, *arguments):
        trial = store_trial(
            tmp_path / "x", create_noise_dataset(shape), model=model, dataset={"kind": "npz"}
        )
        Image.radial_gradient("L").save(tmp_path / "image.png")
        assert (
            dispatch_command(
                ["inspect", str(tmp_path / "x"), str(tmp_path / "image.png"), *arguments]
            )
            == 0
        )
        _, _, *rows, _, total = capsys.readouterr().out.splitlines()
        figures = {file.stem for file in (tmp_path / "x/figures" / trial.id).glob("*.png")}
        return [row.split() for row in rows], total, figures

    return run


@pytest.mark.integration
def test_lenet_is_listed_in_the_order_of_its_config(inspect):
    rows, total, figures = inspect(LENET, (1, 28, 28))
    assert [(row[0], row[-2], row[-1]) for row in rows] == [
        ("input", "1x28x28", "0"),
        ("conv1", "20x24x24", "520"),
        ("relu1", "20x24x24", "0"),
        ("pool1", "20x12x12", "0"),
        ("conv2", "50x8x8", "25,050"),
        ("relu2", "50x8x8", "0"),
        ("pool2", "50x4x4", "0"),
        ("flatten1", "800", "0"),
        ("dense1", "500", "400,500"),
        ("relu3", "500", "0"),
        ("dense2", "3", "1,503"),
    ]
    assert total == "427,573 parameters"
    assert figures == {"conv1", "pool1", "conv2", "pool2", "dense"}


@pytest.mark.integration
@pytest.mark.parametrize(("model", "shape"), [(LINEAR, (3, 6, 8)), (mlp(300, 1), (1, 8, 8))])
def test_a_dense_network_shows_its_first_weights_as_images(inspect, model, shape):
    assert inspect(model, shape, "--initial")[2] == {"initial_weights", "initial_dense"}


@pytest.mark.integration
def test_a_custom_model_is_followed_as_it_runs_if_that_is_allowed(inspect):
    with pytest.raises(UserError, match="--allow-code"):
        inspect(define_custom_model(ODD_NET), (1, 8, 8))
    rows, total, figures = inspect(define_custom_model(ODD_NET), (1, 8, 8), "--allow-code")
    assert [row[0] for row in rows] == ["input", "conv", "relu", "conv", "rows", "head"]
    assert [row[-1] for row in rows] == ["0", "10", "0", "0", "168", "99"]
    assert total == "277 parameters" and figures == {"conv", "conv_2", "dense"}


def test_what_is_drawn_is_what_the_layers_compute(tmp_path):
    data, constants = create_noise_dataset(), {"mean": [0.5], "std": [0.25]}
    store_trial(tmp_path, data, model=cnn(), normalization=constants)
    (conv, relu, pool, *_), _ = trace_layers(load_model(tmp_path), data.images[0])
    bias = load_model(tmp_path).network.conv1.bias[2].item()
    expected = signal.correlate2d(data.images[0, 0] / 255 * 4 - 2, conv.weight[2, 0], "same") + bias
    assert conv.output[2] == pytest.approx(expected, abs=1e-5)
    assert np.array_equal(relu.output, conv.output.clip(0))
    assert np.array_equal(pool.output, relu.output.reshape(4, 4, 2, 4, 2).max(axis=(2, 4)))


@pytest.mark.integration
@pytest.mark.parametrize("model", [mlp(5), cnn(), define_custom_model(ODD_NET)])
def test_the_initial_network_is_the_one_that_training_began_with(model, tmp_path):
    def measure_distance(rate):
        record = store_trial(tmp_path, create_noise_dataset(), model=model, optimizer=sgd(lr=rate))
        store = SweepStore.open(tmp_path)
        start = build_model(open_trial(store, record.id, allow_code=True, initial=True)).network
        end = store.load_weights(record.id)
        return max(np.abs(x.numpy() - end[name]).max() for name, x in start.state_dict().items())

    assert measure_distance(1e-12) < 1e-6 and measure_distance(0.1) > 1e-3


def test_figures_are_not_written_through_a_link_in_an_untrusted_directory(inspect, tmp_path):
    store_trial(tmp_path / "x", create_noise_dataset(), model=LINEAR, dataset={"kind": "npz"})
    (tmp_path / "x/figures").symlink_to(tmp_path)
    with pytest.raises(UserError, match="is a link"):
        inspect(LINEAR, (1, 8, 8))
