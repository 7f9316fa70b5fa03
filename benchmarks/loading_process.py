"""Loads NAME with the cache in DIRECTORY, and prints the time and peak memory as JSON."""

import json
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import psutil

from mnist_sweep.data.load import load_dataset
from mnist_sweep.data.published import get_data_directory
from mnist_sweep.spec.dataset import DATASETS, DatasetSpec, ReaderSpec


def main(name: str, cache_directory: str) -> None:
    spec = DatasetSpec(name) if name in DATASETS else ReaderSpec(path=name)
    resident_sizes = []

    def sample_memory() -> None:
        while True:
            resident_sizes.append(psutil.Process().memory_info().rss)
            time.sleep(0.01)

    threading.Thread(target=sample_memory, daemon=True).start()
    with (
        mock.patch.dict("os.environ", MNIST_SWEEP_DATA=str(get_data_directory())),
        mock.patch("platformdirs.user_cache_path", return_value=Path(cache_directory)),
    ):
        start_time = time.perf_counter()
        load_dataset(spec)
        seconds = time.perf_counter() - start_time
    print(json.dumps({"seconds": seconds, "peak_bytes": max(resident_sizes)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
