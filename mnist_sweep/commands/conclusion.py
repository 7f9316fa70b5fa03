"""What every command that trains prints when it ends."""

from mnist_sweep.analysis.ranking import find_best_seed, rank_settings
from mnist_sweep.analysis.results import Results
from mnist_sweep.messages import print_notice, sanitize_text
from mnist_sweep.report.summary import print_summary
from mnist_sweep.spec.codec import decode
from mnist_sweep.sweeper.plan.retraining import format_retraining_command
from mnist_sweep.sweeper.plan.sweep_config import SweepConfig
from mnist_sweep.sweeper.runtime.output_writer import SweepResult

MAIN_OUTPUTS = ("results.csv", "summary.png", "report.html")


def print_conclusion(result: SweepResult) -> int:
    """Print the summary and the location of the files, and return the exit status."""
    print_summary(result.results)
    if commands := list_retraining_commands(result.results):
        subject = "the best trial" if len(commands) == 1 else "the best trial of each table"
        lines = "".join(f"\n  {sanitize_text(command)}" for command in commands)
        print(f"\nTo train {subject} again:{lines}")
    print(flush=True)
    root = result.results.stores[0].root
    names = [name for name in MAIN_OUTPUTS if (root / name).exists()]
    print_notice(f"Saved in {root}: {', '.join(names)}")
    return 0 if result.succeeded else 1


def list_retraining_commands(results: Results) -> list[str]:
    """Return the command for the best trial on each data set. A search's log has its own."""
    store, encoded_config = (
        results.stores[0],
        results.runs[-1].encoded_config if results.runs else None,
    )
    sweep_config = decode(SweepConfig, encoded_config) if encoded_config else None
    commands = []
    for ranking in rank_settings(results):
        best_setting = ranking.settings[0]
        has_best = ranking.metric or len(ranking.settings) == 1
        if ranking.searches or not has_best or not best_setting.complete_trials:
            continue
        record = best_setting.complete_trials[0]
        if ranking.metric:
            record = find_best_seed(best_setting, ranking.metric)
        spec = record.spec
        commands.append(format_retraining_command(sweep_config, store.root, spec, [spec.seed]))
    return commands
