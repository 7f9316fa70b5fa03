"""`list`: one entry for each sweep, the newest last."""

import argparse
from collections import Counter
from datetime import datetime
from pathlib import Path

from mnist_sweep.analysis.ranking import Ranking, rank_settings
from mnist_sweep.analysis.results import Results
from mnist_sweep.messages import UserError, format_count, print_notice, sanitize_text
from mnist_sweep.report.formatting import format_score, format_settings
from mnist_sweep.store.sweep_store import SWEEPS_DIRECTORY, SweepStore


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "parent",
        nargs="?",
        type=Path,
        default=SWEEPS_DIRECTORY,
        metavar="PARENT",
        help=f"the directory that holds the sweeps; default: {SWEEPS_DIRECTORY}",
    )


def run(arguments: argparse.Namespace) -> int:
    stores = []
    for manifest_path in sorted(arguments.parent.glob("*/sweep.json")):
        try:
            stores.append(SweepStore(manifest_path.parent))
        except UserError as error:  # one unreadable sweep must not hide the others
            print_notice(str(error))
    if not stores:
        print_notice(f"There is no sweep under {arguments.parent}.")
    for store in sorted(stores, key=get_start_time):
        print(sanitize_text(format_entry(store)), flush=True)
    return 0


def get_start_time(store: SweepStore) -> datetime:
    """Return when the last run started. Format 1 has only the manifest's modification time."""
    if store.manifest.runs and (timestamp := store.manifest.runs[-1].started_at):
        return datetime.fromisoformat(timestamp).astimezone()
    return datetime.fromtimestamp((store.root / "sweep.json").stat().st_mtime).astimezone()


def format_entry(store: SweepStore) -> str:
    results = Results([store])
    heading = f"{get_start_time(store):%Y-%m-%d %H:%M}  {store.root}  {format_status(results)}"
    details = [*map(format_best_result, rank_settings(results))]
    details += [run.command for run in store.manifest.runs]
    return "\n    ".join([heading, *filter(None, details)])


def format_status(results: Results) -> str:
    """Return the sweep's state, and how many trials have each status."""
    counts = Counter(record.status for record in results.records)
    has_open_run = any(run.started_at and not run.finished_at for run in results.runs[-1:])
    if has_open_run and results.stores[0].is_locked():
        state = "running"
    elif counts["failed"] and not counts["pending"]:
        state = "failed"
    elif has_open_run or counts["pending"]:
        state = "interrupted"
    else:
        state = "finished"
    details = ", ".join(f"{count:,} {status}" for status, count in sorted(counts.items()))
    return f"{state}: {details or format_count(0, 'trial')}"


def format_best_result(ranking: Ranking) -> str:
    """Return the best setting and its mean score; an empty string if none can be ranked."""
    setting = ranking.settings[0]
    if not ranking.metric or not setting.is_rankable:
        return ""
    score = format_score(setting.compute_mean(ranking.metric), ranking.metric)
    keys = format_settings(setting.values, ranking.keys)
    return f"best on {ranking.dataset}: {', '.join(filter(None, [keys, score]))}"
