"""Copies a sweep's finished trials into Optuna storage: `study.db`, and the user's own.

The study is a view, like `results.csv`. Optuna cannot change a trial or a list of choices, so an
outdated study is replaced. One to which a user has added anything is kept, and the new copy gets
the next free name.
"""

import contextlib
import itertools
import sqlite3
import uuid

import optuna
from optuna.storages import RDBStorage
from sqlalchemy.engine import URL
from sqlalchemy.exc import SQLAlchemyError

from mnist_sweep.analysis.results import Results
from mnist_sweep.messages import UserError, print_notice
from mnist_sweep.spec.metric import get_metric
from mnist_sweep.store.sweep_store import SweepStore
from mnist_sweep.sweeper.plan.options import ExecutorConfig
from mnist_sweep.sweeper.runtime.study_contents import (
    StudyContents,
    compute_trial_key,
    iter_study_contents,
)
from mnist_sweep.sweeper.runtime.study_inserts import insert_trials

STORAGE_ERRORS = (
    SQLAlchemyError,
    sqlite3.Error,
    optuna.exceptions.OptunaError,
    ImportError,  # of a database's driver
    RuntimeError,  # for a schema of another version
)
_CORRUPTION_CODES = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB


def check_storage(executor: ExecutorConfig, store: SweepStore | None) -> None:
    """Reject a storage that does not open, or a `study_name` that another sweep's study has."""
    assert executor.storage
    try:
        summaries = optuna.get_all_study_summaries(executor.storage, include_best_trial=False)
    except STORAGE_ERRORS as error:
        raise UserError(f"hydra.sweeper.storage: {str(error).splitlines()[0]}") from None
    for summary in summaries:
        is_ours = store and summary.user_attrs.get("sweep") == store.manifest.id
        if summary.study_name.partition("/")[0] == executor.study_name and not is_ours:
            raise UserError(
                f"hydra.sweeper.study_name={executor.study_name}: the storage has such a study "
                "from elsewhere; choose another name, or continue its sweep with its name=..."
            )


def create_schema(store: SweepStore) -> None:
    """Create the tables of `study.db`, which takes long enough to do while the workers train."""
    if not store.study_file.exists():
        with contextlib.suppress(*STORAGE_ERRORS):  # `export_studies` reports them
            _open_study_file(store).engine.dispose()


def export_studies(store: SweepStore, results: Results, executor: ExecutorConfig) -> bool:
    """Return whether every storage is up to date."""
    contents, sweep_id = list(iter_study_contents(results)), store.manifest.id
    name = executor.study_name or store.root.resolve().name
    try:
        _set_aside_if_corrupt(store)
        storage = _open_study_file(store)
        _remove_obsolete_studies(storage, name, contents)
        _write_studies(storage, name, contents, sweep_id)
        if executor.storage:
            shared_name = executor.study_name or f"{name}-{sweep_id}"
            _write_studies(RDBStorage(executor.storage), shared_name, contents, sweep_id)
    except STORAGE_ERRORS as error:
        print_notice(f"The Optuna study was not updated: {str(error).splitlines()[0]}")
        return False
    return True


def _open_study_file(store: SweepStore) -> RDBStorage:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(store.study_file)
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("PRAGMA journal_mode = TRUNCATE")
        return connection

    url = URL.create("sqlite", database=str(store.study_file)).render_as_string()
    return RDBStorage(url, engine_kwargs={"creator": connect})


def _set_aside_if_corrupt(store: SweepStore) -> None:
    """Rename a `study.db` that SQLite cannot read, or whose creation was interrupted."""
    try:
        with contextlib.closing(sqlite3.connect(store.study_file)) as connection:
            is_intact = connection.execute("PRAGMA quick_check").fetchone() == ("ok",)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode not in _CORRUPTION_CODES:
            raise
        is_intact = False
    if not is_intact:
        backup_path = store.study_file.with_stem(f"study.damaged-{uuid.uuid4().hex[:6]}")
        store.study_file.replace(backup_path)
        print_notice(f"{store.study_file} is damaged; it is now {backup_path.name}.")


def _remove_obsolete_studies(storage: RDBStorage, name: str, contents: list[StudyContents]) -> None:
    """Remove our copies under other names, as after the sweep's directory was renamed."""
    current_names = {name + each.name_suffix for each in contents}
    for study_name in optuna.get_all_study_names(storage):
        if study_name.rpartition("/copy-")[0] in current_names or study_name in current_names:
            continue
        if not _has_user_content(
            storage, optuna.load_study(study_name=study_name, storage=storage)
        ):
            optuna.delete_study(study_name=study_name, storage=storage)


def _write_studies(
    storage: RDBStorage, name: str, contents: list[StudyContents], sweep_id: str
) -> None:
    try:
        for each in contents:
            study = _open_study(storage, name + each.name_suffix, each, sweep_id)
            stored_keys = _get_trial_keys(study)
            trials = [trial for key, trial in each.trials.items() if key not in stored_keys]
            if storage.engine.dialect.name == "sqlite":
                insert_trials(storage, study.study_name, trials)
            else:
                study.add_trials(trials)
    finally:
        storage.remove_session()
        storage.engine.dispose()


def _open_study(
    storage: RDBStorage, name: str, contents: StudyContents, sweep_id: str
) -> optuna.Study:
    """Return a study that holds no outdated trial, without deleting anything of a user's."""
    stored_names = optuna.get_all_study_names(storage)
    for study_name in itertools.chain([name], (f"{name}/copy-{n}" for n in itertools.count(2))):
        if study_name not in stored_names:
            break
        study = optuna.load_study(study_name=study_name, storage=storage)
        has_layout = study.user_attrs.get("layout") == contents.layout
        if has_layout and _get_trial_keys(study) <= contents.trials.keys():
            return study
        if not _has_user_content(storage, study):
            optuna.delete_study(study_name=study_name, storage=storage)
            break
    if study_name != name:
        print_notice(f"Study {name} has additions of yours, so the new results go to {study_name}.")
    directions = [get_metric(metric).direction for metric in contents.metrics]
    study = optuna.create_study(storage=storage, study_name=study_name, directions=directions)
    study.set_user_attr("sweep", sweep_id)
    study.set_metric_names(contents.metrics)
    study.set_user_attr("layout", contents.layout)
    return study


def _get_trial_keys(study: optuna.Study) -> set[str]:
    trials = study.get_trials(deepcopy=False)
    return {trial.user_attrs["key"] for trial in trials if _is_unmodified(trial)}


def _is_unmodified(trial: optuna.trial.FrozenTrial) -> bool:
    return bool(trial.user_attrs.get("key") == compute_trial_key(trial))


def _has_user_content(storage: RDBStorage, study: optuna.Study) -> bool:
    """The dashboard keeps notes as system attributes, where we store only the metrics' names."""
    system_attributes = storage.get_study_system_attrs(
        storage.get_study_id_from_name(study.study_name)
    )
    trials = study.get_trials(deepcopy=False)
    return (
        "sweep" not in study.user_attrs
        or not study.user_attrs.keys() <= {"sweep", "layout"}
        or not system_attributes.keys() <= {"study:metric_names"}
        or not all(_is_unmodified(trial) and not trial.system_attrs for trial in trials)
    )
