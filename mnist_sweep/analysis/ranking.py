"""Settings in order of a validation metric. Test data never affects the order."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from mnist_sweep.analysis.conditions import Condition
from mnist_sweep.analysis.decision import Decision
from mnist_sweep.analysis.results import Results
from mnist_sweep.analysis.settings import (
    Setting,
    build_settings,
    find_descriptive_keys,
    find_distinguishing_keys,
    group_settings,
)
from mnist_sweep.analysis.splits import group_by_split, name_splits
from mnist_sweep.analysis.stopping import StoppingRule, collect_seed_results, replay_rounds
from mnist_sweep.analysis.winners import find_search_winners, restrict_searches
from mnist_sweep.messages import UserError
from mnist_sweep.spec.dataset import DataInfo
from mnist_sweep.spec.metric import get_metric
from mnist_sweep.spec.state import Status
from mnist_sweep.store.record import TrialRecord
from mnist_sweep.store.search import SearchLog

MIN_COLLAPSE_GAP = 0.2  # of validation accuracy, below the best setting's


@dataclass(frozen=True)
class Ranking:
    """The settings that share a data set and its split."""

    dataset: str  # its name, with what distinguishes it from another of that name
    metric: str | None  # None without validation data, and then `settings` are in planning order
    keys: list[str]  # distinguish the settings
    settings: list[Setting]  # best first: the primary ones, then candidates, then the unrankable
    comparison_count: int  # one less than the settings that could have led, before any filter
    searches: list[SearchLog]  # the current ones, with only the candidates among `settings`
    stopping_rule: StoppingRule | None = None
    sequential_decision: Decision | None = None  # the rule's, if it chose exactly these seeds
    conditions: Sequence[Condition] = ()
    superseded_settings: Sequence[Setting] = ()  # trained on code or data that has been replaced
    merged_keys: Sequence[str] = ()  # over which each setting is the best of several
    omitted_settings: Sequence[Setting] = ()  # the rest of those several

    @property
    def data(self) -> DataInfo:
        return self.settings[0].trials[0].data

    @functools.cached_property
    def primary_settings(self) -> list[Setting]:
        return [setting for setting in self.settings if setting.is_primary] or self.settings[:1]

    @functools.cached_property
    def ranked_settings(self) -> list[Setting]:
        """The settings of which one can be named the best, best first."""
        return [setting for setting in self.primary_settings if setting.is_rankable]

    @functools.cached_property
    def collapsed_settings(self) -> list[Setting]:
        """The ranked settings with a seed whose accuracy is nearer to chance than to the best."""
        if not self.metric or not self.ranked_settings:
            return []
        best = max(setting.compute_mean("val_acc") for setting in self.ranked_settings)
        chance = 1 / len(self.data.classes)
        limit = min((best + chance) / 2, best - MIN_COLLAPSE_GAP)
        return [
            x for x in self.ranked_settings if min(x.get_seed_values("val_acc").values()) < limit
        ]

    @property
    def objectives(self) -> list[str]:
        """The metrics that a search traded against each other; empty if it had only one."""
        return next((log.metrics for log in self.searches[::-1] if len(log.metrics) > 1), [])

    @property
    def compared_keys(self) -> list[str]:
        """The keys of `hydra.sweeper.compare`, whose values each had a search of their own."""
        return list(dict.fromkeys(key for log in self.searches for key in log.compare))

    def count_trials(self, status: Status) -> int:
        settings = [*self.settings, *self.omitted_settings]
        return sum(setting.status_counts[status] for setting in settings)

    def select_best_by(self, keys: Sequence[str]) -> Self:
        """Keep the best setting for each combination of the values of `keys`."""
        groups = group_settings(self.settings, keys).values()
        merged_keys = [
            key
            for key in self.keys
            if any(len({x.get_values([key]) for x in group}) > 1 for group in groups)
        ]
        if merged_keys and not self.metric:
            raise UserError(
                f"{', '.join(merged_keys)} varies as well, and {self.dataset} has no validation "
                f"data to choose by; fix it with --where {merged_keys[0]}=VALUE"
            )
        return dataclasses.replace(
            self,
            keys=list(keys),
            settings=[group[0] for group in groups],
            sequential_decision=None if merged_keys else self.sequential_decision,
            merged_keys=merged_keys,
            omitted_settings=[setting for group in groups for setting in group[1:]],
        )


def rank_settings(
    results: Results, metric: str | None = None, conditions: Sequence[Condition] = ()
) -> list[Ranking]:
    """Return a ranking for each split.

    Args:
        metric: Ranks the settings if it is a validation metric; otherwise the sweep's own does.
        conditions: Select trials. The correction for multiple comparisons still counts them all.
    """
    if not results.records:
        return []
    if not metric or get_metric(metric).split != "val":
        metric = results.metric
    current = [record for record in results.records if record.id not in results.superseded_ids]
    superseded = [record for record in results.records if record.id in results.superseded_ids]
    all_settings = build_settings(current, results.load_predictions)
    for winner in list(find_search_winners(all_settings, results)):
        winner.is_primary = True
    settings = _filter_settings(all_settings, conditions)
    if not settings:
        raise UserError(f"--where {' '.join(map(str, conditions))}: only superseded trials match")
    superseded_settings = build_settings(superseded, results.load_predictions)
    superseded_splits = group_by_split(_filter_settings(superseded_settings, conditions))

    keys = _choose_keys(settings, results)
    all_splits, splits = group_by_split(all_settings), group_by_split(settings)
    names = name_splits([members[0].trials[0].data for members in splits.values()])
    searches = [log for log in results.searches if log not in results.replaced_searches]
    rankings = []
    for name, (split_id, members) in zip(names, splits.items(), strict=True):
        has_validation = members[0].trials[0].data.val_count > 0
        decision = None
        if has_validation:
            if results.stopping_rule and metric == results.metric and not conditions:
                decision = _replay_decision(members, metric, results.stopping_rule)
            _sort_best_first(members, metric, decision)
        eligible_count = sum(x.is_primary and x.is_rankable for x in all_splits[split_id])
        ranking = Ranking(
            dataset=name,
            metric=metric if has_validation else None,
            keys=keys,
            settings=members,
            comparison_count=max(eligible_count - 1, 1),
            searches=restrict_searches(searches, members),
            stopping_rule=results.stopping_rule,
            sequential_decision=decision,
            conditions=conditions,
            superseded_settings=superseded_splits.pop(split_id, []),
        )
        rankings.append(ranking)
    # What remains was trained on data that no current trial uses.
    remaining = [setting for members in superseded_splits.values() for setting in members]
    remaining += rankings[-1].superseded_settings
    return [*rankings[:-1], dataclasses.replace(rankings[-1], superseded_settings=remaining)]


def find_best_trial(results: Results) -> TrialRecord:
    """Return the best seed of the best setting, or else the only current complete trial."""
    current = [record for record in results.records if record.id not in results.superseded_ids]
    complete = [record for record in current if record.status == "complete"]
    if not complete and results.superseded_ids:
        raise UserError(
            "no trial on the current code and data is complete; "
            f"choose a superseded one, as in --trial {min(results.superseded_ids)}"
        )
    if not complete:
        raise UserError("no trial of this sweep is complete")
    if len(complete) == len(current) == 1:
        return complete[0]
    ranking, *others = [x for x in rank_settings(results) if x.count_trials("complete")]
    if others:
        reason = "these trials are on different data sets or splits"
    elif ranking.metric and ranking.ranked_settings:
        return find_best_seed(ranking.ranked_settings[0], ranking.metric)
    elif len(complete) == 1:
        return complete[0]
    elif ranking.metric:
        reason = "every setting has a seed that diverged or was stopped"
    else:
        reason = "these trials have no validation data"
    raise UserError(f"{reason}, so none is the best; choose one, as in --trial {complete[0].id}")


def find_best_seed(setting: Setting, metric: str) -> TrialRecord:
    """Return the setting's best trial by `metric`; its first, if the trials predate the metric."""
    sign = get_metric(metric).sign
    return max(setting.complete_trials, key=lambda trial: sign * trial.metrics.get(metric, 0))


def _filter_settings(settings: list[Setting], conditions: Sequence[Condition]) -> list[Setting]:
    if not conditions:
        return settings
    if any(condition.key == "fold" for condition in conditions):
        raise UserError("--where fold: a mean needs every fold; results.csv has a row for each")
    filtered = []
    for setting in settings:
        trials = [x for x in setting.trials if all(y.matches_trial(x) for y in conditions)]
        if trials:
            filtered.append(Setting(trials, setting.load_predictions, setting.is_primary))
    return filtered


def _choose_keys(settings: Sequence[Setting], results: Results) -> list[str]:
    fixed_keys = [key for run in results.runs for key in run.fixed_keys]
    # Between commands, a key that was given one value is as much a choice as a swept one.
    chosen = results.swept + fixed_keys if len(results.runs) > 1 else results.swept
    keys = find_distinguishing_keys(settings, chosen)
    return keys or find_descriptive_keys(settings, results.swept + fixed_keys)


def _replay_decision(settings: list[Setting], metric: str, rule: StoppingRule) -> Decision | None:
    """Return the rule's outcome, unless it is still open or its finalists have further seeds."""
    primary = {
        setting.id: collect_seed_results(setting.trials, setting.get_sample(metric))
        for setting in settings
        if setting.is_primary
    }
    seed_counts, decision = replay_rounds(rule, get_metric(metric).sign, primary)
    if decision and len(primary[decision.leader].ended_seeds) == seed_counts[decision.leader]:
        return decision
    return None


def _sort_best_first(settings: list[Setting], metric: str, decision: Decision | None) -> None:
    sign = get_metric(metric).sign
    # A setting that the rule dropped has fewer seeds, so its mean may exceed the leader's.
    leader_id = decision.leader if decision else None

    def get_sort_key(setting: Setting) -> tuple[bool, bool, bool, bool, float]:
        has_score = bool(setting.get_seed_values(metric))
        score = sign * setting.compute_mean(metric) if has_score else 0
        is_leader = setting.is_primary and setting.id == leader_id
        return setting.is_rankable, setting.is_primary, is_leader, has_score, score

    settings.sort(key=get_sort_key, reverse=True)
