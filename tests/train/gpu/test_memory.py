import pytest
import torch

from mnist_sweep.train.engines.registry import select_factory
from tests.specs import cnn, create_noise_dataset, create_spec, mlp
from tests.train.gpu.groups import assert_identical, create_group, finish_group, train_group

pytestmark = pytest.mark.gpu

DEVICE = "cuda:0"
DATA = create_noise_dataset((1, 28, 28), 10, train_count=2000)


@pytest.fixture
def limit_memory():
    """`limit_memory(byte_count)` lets this process allocate that much more."""

    def set_limit(byte_count):
        torch.cuda.empty_cache()
        _, total = torch.cuda.mem_get_info()
        limit = torch.cuda.memory_reserved() + byte_count
        torch.cuda.set_per_process_memory_fraction(limit / total)

    yield set_limit
    torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("engine", ["triton", "graph"])
def test_a_trial_that_does_not_fit_leaves_the_group_unchanged(engine, limit_memory):
    small, large = (create_spec(DATA, engine=engine, model=mlp(width)) for width in (16, 2**16))
    (expected,) = train_group([small], DATA, DEVICE)
    group = create_group([small], DATA, DEVICE)
    limit_memory(2**28)
    with pytest.raises(MemoryError, match="device=cuda:0"):
        group.add_trial(large, None, evaluate_test=True)
    assert_identical(finish_group(group, [small])[0], expected)


@pytest.mark.parametrize(
    ("engine", "model"),
    [("triton", mlp(128, 64)), ("triton", mlp(2048, 2048)), ("graph", cnn(channels=[16, 32]))],
)
def test_a_group_fits_in_its_estimated_memory(engine, model, limit_memory):
    specs = [
        create_spec(DATA, model=model, engine=engine, batch_size=64, seed=x) for x in range(40)
    ]
    factory = select_factory(specs[0], DEVICE)
    estimate = sum(factory.estimate_memory(spec, spec.parameter_count) for spec in specs)
    limit_memory(estimate + 2**28)  # evaluation takes this much for the whole group
    assert {result.status for result, _ in train_group(specs, DATA, DEVICE)} == {"complete"}
