"""One run of a sweep, from the checks to the views: a new command, or `resume`."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mnist_sweep.messages import UserError, format_count, print_notice
from mnist_sweep.spec.codec import decode, encode
from mnist_sweep.spec.trial import TrialSpec
from mnist_sweep.store.manifest import RunRecord, get_timestamp, get_versions
from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.sweeper.plan import resolution
from mnist_sweep.sweeper.plan.command_line import format_command, format_override, quote_argument
from mnist_sweep.sweeper.plan.options import ExecutorConfig
from mnist_sweep.sweeper.plan.run_config import RunConfig
from mnist_sweep.sweeper.plan.sweep_config import SweepConfig
from mnist_sweep.sweeper.runtime.callbacks import Callback
from mnist_sweep.sweeper.runtime.execution import DispatcherFactory, Execution
from mnist_sweep.sweeper.runtime.output_writer import OutputWriter, SweepResult
from mnist_sweep.sweeper.runtime.preparation import (
    DeferredValidation,
    create_resources,
    plan_new_trials,
    plan_resumed_trials,
)
from mnist_sweep.sweeper.runtime.trackers import create_trackers
from mnist_sweep.sweeper.runtime.trial_manager import TrialManager


@dataclass
class Session:
    """A sweep's directory, locked for one run."""

    manager: TrialManager
    writer: OutputWriter
    resume_hint: str
    ended_runs: list[RunRecord]  # those that have no trial left
    has_current_views: bool = False  # if so, they are rewritten only after a trial has changed

    def finish_run(self, is_trained: bool) -> SweepResult:
        """Write the views. `is_trained` says whether every trial has ended without failing."""
        self.manager.remove_superseded_attempts()
        if self.has_current_views and not self.manager.has_changes:
            result = SweepResult(self.writer.load_results(), succeeded=True)
        else:
            result = self.writer.write_all_views()
        if result.succeeded:
            for run in self.ended_runs:
                self.manager.store.update_run(run, finished_at=get_timestamp())
        if not (is_trained and result.succeeded):
            print_notice(f"The sweep is incomplete. To try again: {self.resume_hint}")
        return SweepResult(result.results, is_trained and result.succeeded)


def run_sweep(
    run_config: RunConfig,
    callbacks: Sequence[Callback] = (),
    create_dispatcher: DispatcherFactory | None = None,
) -> SweepResult:
    """Run a new command, on our own workers or on those of `create_dispatcher`."""
    trackers = create_trackers(run_config.trackers, run_config.sweep_config.swept_keys)
    with open_session(run_config) as (session, execution):
        execution.restore_evaluations()
        callbacks = [*trackers, *callbacks, session.writer]
        is_trained = execution.execute_plan(callbacks, create_dispatcher)
        execution.resources.shutdown()
        if is_trained:
            session.ended_runs.append(session.manager.store.manifest.runs[-1])
        return session.finish_run(is_trained)


def resume_sweep(
    store: SweepStore, executor: ExecutorConfig, device: str | None, *, allow_code: bool
) -> SweepResult:
    """Finish each command that was run on `store`, the newest first."""
    targets = sorted({target for run in store.manifest.runs for target in run.sources})
    if targets and not allow_code:
        raise UserError(
            f"{store.root} holds Python code ({', '.join(targets)}) that resuming would run; "
            "if you trust where it came from, add --allow-code"
        )
    with _lock_store(store, executor, device=device) as session:
        is_trained, search_numbers = True, set[int]()
        for run in reversed(store.manifest.runs):
            try:
                is_trained &= _resume_run(session, run, executor, device, search_numbers)
            except UserError as error:
                if run is store.manifest.runs[-1]:
                    raise
                print_notice(f"Leaving an earlier command's trials unfinished: {error}")
        return session.finish_run(is_trained)


@contextlib.contextmanager
def open_session(run_config: RunConfig) -> Iterator[tuple[Session, Execution]]:
    """Check every trial, and only then create or change the directory."""
    config, executor = run_config.sweep_config, run_config.executor
    existing = SweepStore(run_config.root) if run_config.root else None
    earlier_runs = existing.manifest.runs if existing else []
    with create_resources(config, executor, run_config.environment) as resources:
        repeated = [run for run in earlier_runs if run.command == run_config.command]
        if run_config.uses_own_workers and not any(run.finished_at for run in repeated):
            resources.start_workers()
        auto_dataset = resolution.resolve_inputs(
            config,
            run_config.code_directories,
            existing.manifest.auto_dataset if existing else None,
            resources.run_locally,
        )
        specs = plan_new_trials(
            run_config, resources, repeated[-1].encoded_config if repeated else None
        )
        if run_config.launcher == "basic":  # a launcher's jobs may run on other machines
            resources.check_trainable(specs)
        if executor.storage:
            from mnist_sweep.sweeper.runtime import study_export

            study_export.check_storage(executor, existing)
        store = SweepStore.create(run_config.root)
        # `resume` knows nothing of storage URLs, trackers, variables, launchers or sweepers.
        is_resumable = run_config.uses_own_workers and not (
            executor.storage or run_config.trackers or run_config.environment
        )
        hint = None if is_resumable else _format_repeat_hint(run_config, store)
        with _lock_store(store, executor, hint, allow_code=bool(config.sources)) as session:
            run = _describe_run(run_config)
            session.has_current_views = _is_repeat(run, store) and session.writer.has_all_views()
            store.manifest.auto_dataset = auto_dataset
            store.add_run(run)
            print_notice(_format_opening(config, specs, store))
            session.manager.update_class_names(config.data.values())
            with resources:  # on an interrupt, the workers stop before the CSVs are written
                yield session, Execution(config, specs, resources, session.manager)


@contextlib.contextmanager
def _lock_store(
    store: SweepStore,
    executor: ExecutorConfig,
    resume_hint: str | None = None,
    *,
    device: str | None = None,
    allow_code: bool = False,
) -> Iterator[Session]:
    arguments = ["resume", str(store.root)]
    if executor.kind == "ray":
        arguments += ["--ray", executor.address]
    if allow_code or any(run.sources for run in store.manifest.runs):
        arguments.append("--allow-code")
    hint, writer = resume_hint or format_command(arguments), OutputWriter(store, executor)
    with store.acquire_lock():
        try:
            yield Session(TrialManager(store, device), writer, hint, [])
        except (KeyboardInterrupt, OSError):
            print_notice(f"Stopped. Every finished trial is saved. To continue: {hint}")
            writer.write_csv_views()
            raise


def _resume_run(
    session: Session,
    run: RunRecord,
    executor: ExecutorConfig,
    device: str | None,
    search_numbers: set[int],
) -> bool:
    if not (run.encoded_config and run.is_resumable):
        print_notice(f"Another sweeper ran this, and only it can continue: {run.command}")
        return True
    if run.launcher != "basic":
        print_notice(f"Resuming without a launcher; to use it again, repeat: {run.command}")
    if unset_names := [name for name in run.variable_names if name not in os.environ]:
        print_notice(f"Resuming without the variables of hydra.job: {', '.join(unset_names)}")
    config = decode(SweepConfig, run.encoded_config)
    if executor.n_jobs:
        config.is_sequential = executor.n_jobs == 1
    with create_resources(config, executor) as resources:
        planned_specs = plan_resumed_trials(config, resources, device)
        specs = _drop_superseded_code(planned_specs, session.manager.store)
        if not specs or (config.is_search and len(specs) < len(planned_specs)):
            return True
        execution = Execution(config, specs, resources, session.manager, search_numbers)
        execution.restore_evaluations()
        checks = DeferredValidation(execution)
        is_trained = execution.execute_plan([checks, session.writer])
    if is_trained and not run.finished_at and (run.started_at or checks.is_checked):
        session.ended_runs.append(run)
    return is_trained


def _drop_superseded_code(specs: list[TrialSpec], store: SweepStore) -> list[TrialSpec]:
    """Leave out the trials whose user code a later command has run in another version."""
    newest = {target: files for run in store.manifest.runs for target, files in run.sources.items()}
    return [spec for spec in specs if spec.custom_sources.items() <= newest.items()]


def _describe_run(run_config: RunConfig) -> RunRecord:
    config, options = run_config.sweep_config, run_config.sweep_config.options
    stopping_rule = {"min_difference": options.min_difference, "max_seeds": options.max_seeds}
    has_auto_seeds = options.auto_seeds or options.confirm_seeds == "auto"
    return RunRecord(
        command=run_config.command,
        swept=config.swept_keys,
        fixed_keys=list(config.space.fixed),
        metric=options.ranking_metric,
        table={key: value for key, value in encode(run_config.table).items() if value},
        data={info.name: info.fingerprint for info in config.data.values()},
        encoded_config=encode(config),
        versions=get_versions(),
        started_at=get_timestamp(),
        stopping_rule=stopping_rule if has_auto_seeds else None,
        launcher=run_config.launcher,
        is_resumable=run_config.sweeper == "mnist_sweep" or not config.is_search,
        variable_names=list(run_config.environment),
    )


def _is_repeat(run: RunRecord, store: SweepStore) -> bool:
    """Return whether the directory's last run was the same, and wrote all of its views."""
    if not store.manifest.runs:
        return False
    last = store.manifest.runs[-1]
    repeated = dataclasses.replace(run, started_at=last.started_at, finished_at=last.finished_at)
    return last.finished_at is not None and repeated == last


def _format_repeat_hint(run_config: RunConfig, store: SweepStore) -> str:
    if run_config.root:
        return "run the same command"
    override = format_override("hydra.sweep.dir", str(store.root))
    return f"run the same command with {quote_argument(override)}"


def _format_opening(config: SweepConfig, specs: list[TrialSpec], store: SweepStore) -> str:
    if config.is_search:
        subject = "A search"
    elif config.options.auto_seeds:
        subject = format_count(len({spec.setting_id for spec in specs}), "setting")
    else:
        subject = format_count(len(specs), "trial")
    summaries = dict.fromkeys(info.format_summary() for info in config.data.values())
    return f"{subject} in {store.root}, on {'; and on '.join(summaries)}"
