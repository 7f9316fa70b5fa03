"""The kernel cache: its key, its recovery, and its use by several processes."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from mnist_sweep.spec.state import TrainingState
from mnist_sweep.train.engines.compiled.engine import CompiledTrainer
from mnist_sweep.train.engines.compiled.jit import cache, target
from mnist_sweep.train.engines.compiled.jit.call import bind_kernel
from tests.specs import cnn, create_noise_dataset, create_spec


@pytest.fixture
def package_copy(tmp_path):
    return shutil.copytree(cache.PACKAGE_DIRECTORY, tmp_path / "compiled")


def run_relu_in_new_loader(monkeypatch, directory):
    """Load a kernel as a new process with the cache `directory` would, and check its result."""
    monkeypatch.setattr(cache, "_loaded_kernels", {})
    monkeypatch.setattr(cache, "get_cache_directory", lambda: directory)
    values = np.tile(np.float32([-2, 3]), 8)
    call = bind_kernel("activation.relu", values, np.empty_like(values), len(values))
    cache.load_kernels([call.signature])[call.signature](call.packed_arguments)
    assert values.tolist() == [0, 3] * 8


def test_the_key_ignores_the_installation_path(package_copy):
    assert cache.compute_cache_key(package_copy) == cache.get_cache_directory().name


@pytest.mark.parametrize("name", ["kernels/sparse.py", "kernels/optimizer.py", "jit/tile.py"])
def test_the_key_changes_with_any_kernel_source(package_copy, name):
    with (package_copy / name).open("a") as file:
        file.write("# changed")
    assert cache.compute_cache_key(package_copy) != cache.get_cache_directory().name


def test_the_key_changes_with_the_cpu_target(monkeypatch):
    host_key = cache.get_cache_directory().name
    monkeypatch.setattr(target, "CPU_NAME", "other")
    assert cache.compute_cache_key(cache.PACKAGE_DIRECTORY) != host_key


def test_only_the_first_use_compiles_and_says_so(monkeypatch, tmp_path, capsys):
    run_relu_in_new_loader(monkeypatch, tmp_path / "kernels")
    assert "Compiling 1 CPU kernel on first use" in capsys.readouterr().err
    run_relu_in_new_loader(monkeypatch, tmp_path / "kernels")
    assert capsys.readouterr().err == ""


def test_a_truncated_file_is_compiled_again(monkeypatch, tmp_path):
    run_relu_in_new_loader(monkeypatch, tmp_path)
    (path,) = tmp_path.glob("activation_*")
    size = path.stat().st_size
    os.truncate(path, size // 2)
    run_relu_in_new_loader(monkeypatch, tmp_path)
    assert path.stat().st_size > size // 2


def test_kernels_run_without_a_writable_cache(monkeypatch, tmp_path, capsys):
    (tmp_path / "file").touch()  # unlike permissions, a file in the path also stops root
    run_relu_in_new_loader(monkeypatch, tmp_path / "file" / "kernels")
    assert "is not writable" in capsys.readouterr().err


def test_other_sizes_need_no_other_kernels(monkeypatch):
    monkeypatch.setattr(cache, "_loaded_kernels", {})

    def list_signatures(side, batch_size, **sizes):
        data = create_noise_dataset((1, side, side))
        spec = create_spec(data, model=cnn(**sizes), batch_size=batch_size)
        CompiledTrainer(spec, data, TrainingState({}))
        return set(cache._loaded_kernels)

    first = list_signatures(28, 16, channels=[32, 32], hidden=[12])
    assert list_signatures(20, 7, channels=[64, 96, 128], hidden=[300, 5]) == first


@pytest.mark.integration
@pytest.mark.skipif(sys.platform != "linux", reason="sets the cache directory by XDG_CACHE_HOME")
def test_concurrent_processes_compile_once(tmp_path):
    code = """if True:
        from mnist_sweep.train.loop import train_and_evaluate
        from tests.specs import create_noise_dataset, create_spec
        train_and_evaluate(create_spec(create_noise_dataset()), create_noise_dataset())"""
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    command = [sys.executable, "-c", code]
    processes = [
        subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        for _ in range(3)
    ]
    stderr = "".join(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert stderr.count("Compiling") == 1
