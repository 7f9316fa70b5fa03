import pytest

import mnist_sweep
from mnist_sweep import UserError
from mnist_sweep.sweeper.plan.options import ExecutorConfig
from mnist_sweep.sweeper.plan.validation import check_shared_split

SEARCH = "'lr=interval(0.001,0.1)'"


@pytest.mark.parametrize(
    ("command", "expected_cause", "expected_hint"),
    [
        ("optimizer=adma", "optimizer=adma", "did you mean adam?"),
        ("+learnrate=0.1,0.01", "learnrate=0.", "did you mean lr?"),
        ("learning_rate=0.01", "learning_rate=0.01", "type lr=0.01"),
        ("momentum=0.5 optimizer=sgd", "momentum=0.5", "optimizer.momentum"),
        ("optimizer.momentum=0,0.9", "optimizer.momentum", "optimizer=adam has no such key"),
        ("lr=-1", "lr=-1", "above 0"),
        ("lr=nan", "lr=NaN", "finite"),
        ("epochs=0", "epochs=0", "1 or more"),
        ("model.depth=2.5", "model.depth=2.5", "an integer"),
        ("batch_size=0", "batch_size=0", "1 or more"),
        ("model.width=8,16 lr=0.1,0.01,0", "lr=0", "above 0"),
        ("lr=1e-3,0.001", "lr=0.001,0.001", "same trial"),
        ("lr=0.1 lr=0.2", "lr=0.2", "twice"),
        ("lr=0.1 learning_rate=low", "lr=0.1", "keep one"),
        ("'lr=interval(1,0.1)'", "lr=interval(1,0.1)", "lower number to a higher"),
        ("'model.width=interval(8,64)'", "model.width", "int(interval"),
        ("name=../x", "name=../x", "plain directory name"),
        ("name=a,b", "name", "one name"),
        ("model=lenet model.channels=[4,4,4]", "model.channels=[4,4,4]", "leaves no pixels"),
        ("'seed=range(1000000000)'", "seed", "limit of 100,000"),
        ("experiment=optimizers,pareto", "experiment", "cannot be swept"),
        ("hydra.sweeper.ntrials=3", "hydra.sweeper.ntrials=3", "did you mean n_trials?"),
        ("seed=0,1 hydra.sweeper.timeout=5", "hydra.sweeper.timeout=5", "belongs to a search"),
        (f"{SEARCH} hydra.sweeper.metric=test_acc", "metric=test_acc", "validation data only"),
        (f"{SEARCH} hydra.sweeper.direction=minimize", "hydra.sweeper.direction", "contradicts"),
        (f"{SEARCH} hydra.sweeper.compare=optimiser", "compare=optimiser", "swept setting"),
        (f"{SEARCH} +hydra.sweeper.custom_search_space=a.b", "custom_search_space", "params"),
        (f"{SEARCH} track_test=true,false", "track_test", "one value"),
        ("seed=0,1 hydra.sweeper.metric=[val_acc,seconds]", "metric=", "belongs to a search"),
        ("hydra.sweeper.sampler=random", "hydra.sweeper.sampler", "hydra/sweeper/sampler=random"),
        ("'lr=tag(lg,interval(1e-4,1))'", "tag(lg", "the only tag is log"),
        ("'model.width=tag(log,range(8,512))'", "model.width", "on an interval"),
        ("'lr=interval(0.1,1),0.5'", "lr=interval", "one interval"),
        ("'lr=loguniform(0.1,1)'", "lr=loguniform", "tag(log,interval(a,b))"),
        ("lr=[0.1,0.01]", "lr=[0.1,0.01]", "brackets"),
        ("optimizer=adam, sgd", "optimizer=adam,", "space after the comma"),
        ("n_trials=5", "n_trials=5", "hydra.sweeper.n_trials"),
        ("dataset=mnist_5k dataset.path=x", "dataset.path=x", "leave out dataset=mnist_5k"),
        ("dataset=.", "dataset=.", "dataset.path=."),
        ("optimizer._target_=a.B", "optimizer._target_", "optimizer/NAME.yaml"),
        ("early_stopping.patience=2", "early_stopping=none has no", "early_stopping=OPTION"),
        ("'lr=interval(1)'", "lr=interval(1)", "end"),
        ("folds=1", "folds=1", "2 or more"),
        ("folds=5 val_fraction=0.2", "val_fraction=0.2 and folds=5", "keep one"),
        ("seed=auto", "one setting", "sweep a key"),
        ("seed=auto,1 lr=0.1,0.2", "seed=auto", "give it alone"),
        ("seed=auto lr=0.1,0.2 val_fraction=0", "seed=auto", "needs validation data"),
        ("seed=auto lr=0.1,0.2 hydra/sweeper=basic", "hydra/sweeper=basic", "cannot add seeds"),
        (f"{SEARCH} seed=auto", "seed=auto", "confirm_seeds=auto"),
        ("lr=0.1,0.2 hydra.sweeper.max_seeds=5", "max_seeds=5", "without seed=auto"),
        ("experiment=pareto hydra.sweeper.confirm_seeds=auto", "one metric", "number of seeds"),
        (f"{SEARCH} hydra.sweeper.initial=[{{lr:0.5}}]", "lr=0.5", "outside the searched values"),
        (f"{SEARCH} hydra.sweeper.initial=[{{epochs:2}}]", "epochs=2", "choose from lr"),
        ("hydra.sweeper.metric=val_top", "metric=val_top", "val_"),
        ("hydra.sweeper.trackers=[mlfow]", "trackers=mlfow", "did you mean mlflow?"),
        ("lr=0.1,0.2 hydra.sweep.dir=out/${lr}", "hydra.sweep.dir", "swept key"),
        ("name=${oc.env:NO_SUCH_VARIABLE}", "name", "NO_SUCH_VARIABLE"),
        ("hydra.sweeper.table=3", "hydra.sweeper.table=3", "map keys to values"),
        ("hydra.sweeper.sampler=null", "hydra.sweeper.sampler", "hydra/sweeper/sampler=OPTION"),
        ("hydra.job.env_copy=[NO_SUCH_VARIABLE]", "env_copy", "NO_SUCH_VARIABLE"),
        ("name=${hydra:job.num}", "${hydra:job.num}", "runtime.choices"),
        (
            "optimizer=adam,sgd optimizer.momentum=interval(0,0.9) "
            "hydra.sweeper.initial=[{optimizer:adam,optimizer.momentum:0.5}]",
            "optimizer.momentum",
            "does not exist",
        ),
        ("hydra.searchpath=[missing]", "hydra.searchpath missing", "no such directory"),
        ("experiment=tuned_optimizers hydra.sweeper.n_trials=5", "n_trials=5", "use 6"),
        ("hydra/launcher=joblib hydra/sweeper/executor=ray", "hydra/launcher=joblib", "choose one"),
    ],
)
def test_invalid_overrides_are_refused_in_one_line(
    command, expected_cause, expected_hint, resolve_command
):
    with pytest.raises(UserError) as refusal:
        resolve_command(command).build_specs()
    message = str(refusal.value)
    assert expected_cause in message and expected_hint in message and "\n" not in message


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("model.width=1000000", "model.width=1000000.*smaller model"),
        (f"{SEARCH} val_fraction=0", "val_fraction=0: a search needs validation data"),
        (f"{SEARCH} hydra.sweeper.storage=nonsense", "hydra.sweeper.storage.*URL"),
        (f"{SEARCH} hydra.sweeper.pruner.reduction_factor=0", "hydra.sweeper.pruner.*factor"),
    ],
)
def test_a_refused_sweep_creates_no_directory(command, expected_message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=expected_message):
        mnist_sweep.sweep(f"dataset=mnist_5k hydra.sweeper.n_jobs=1 {command}")
    assert list(tmp_path.iterdir()) == []


def test_the_ray_executor_never_starts_a_cluster_of_its_own():
    with pytest.raises(UserError, match="running cluster"):
        ExecutorConfig(kind="ray", address="local")


@pytest.mark.parametrize("override", ["recipe=a,b", "val_fraction=0.1,0.2", "folds=2,3"])
def test_a_search_does_not_rank_different_splits(override, resolve_command, write_configs):
    header = "# @package _global_\nval_fraction:"
    flag = write_configs({"recipe/a": f"{header} 0.1", "recipe/b": f"{header} 0.01"})
    with pytest.raises(UserError, match="results on different data"):
        check_shared_split(resolve_command(f"{flag} {override} {SEARCH}"))
