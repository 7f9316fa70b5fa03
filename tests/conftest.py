import os
import subprocess
import sys

import pytest

os.environ["MNIST_SWEEP_OFFLINE"] = "1"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # keeps Ray on loopback, on Linux too
os.environ["OMP_WAIT_POLICY"] = "passive"  # tests run side by side
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command compiles the package anew
os.environ.pop("MNIST_SWEEP_MIRROR", None)


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="treat a skipped test as failed")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("fail_on_skip") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_runtest_setup(item):
    from mnist_sweep.data.published import SOURCES

    for marker in item.iter_markers("needs_data"):
        for name in marker.args:
            if SOURCES[name].list_missing_files():
                pytest.skip(f"{item.name} needs {name}; fetch it with `mnist-sweep data {name}`")


@pytest.fixture(scope="session")
def run_command():
    """`run_command(directory, *arguments)` runs the real command, and checks its status."""

    def run(directory, *arguments, status=0, env=None):
        process = subprocess.run(
            [sys.executable, "-m", "mnist_sweep", *map(str, arguments)],
            cwd=directory,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            timeout=1800,
        )
        assert process.returncode == status, process.stderr
        assert "Traceback" not in process.stderr, process.stderr
        return process

    return run


@pytest.fixture(scope="session")
def sweep_in():
    """`sweep_in(directory, "key=a,b", ...)` sweeps mnist_5k there, and returns the rows."""

    def sweep(directory, *overrides):
        import mnist_sweep

        has_dataset = any(line.startswith("dataset=") for line in overrides)
        sample = [] if has_dataset else ["dataset=mnist_5k"]
        return mnist_sweep.sweep([*sample, *overrides, f"hydra.sweep.dir='{directory}'"])

    return sweep
