"""Finds the settings that answer a search, among its candidates and `confirm` trials."""

import dataclasses
from collections.abc import Iterator, Sequence

from mnist_sweep.analysis.pareto import find_best_candidates, find_pareto_front
from mnist_sweep.analysis.results import Results
from mnist_sweep.analysis.settings import Setting, group_settings
from mnist_sweep.store.search import SearchLog


def find_search_winners(settings: Sequence[Setting], results: Results) -> Iterator[Setting]:
    """Yield the winners of each search that no later one has replaced."""
    for log in results.searches:
        if log not in results.replaced_searches:
            yield from _find_logged_winners(settings, log)
    yield from _find_unlogged_winners(settings, results.searches)


def restrict_searches(logs: Sequence[SearchLog], settings: list[Setting]) -> list[SearchLog]:
    """Return the logs with only the candidates and winners that are among `settings`."""
    trial_ids = {trial.id for setting in settings for trial in setting.trials}
    restricted = []
    for log in logs:
        if kept := {x.number: x for x in log.candidates if trial_ids.intersection(x.trial_ids)}:
            winners = [winner for winner in log.winners if winner.candidate in kept]
            candidates = list(kept.values())
            restricted.append(dataclasses.replace(log, candidates=candidates, winners=winners))
    return restricted


def _find_logged_winners(settings: Sequence[Setting], log: SearchLog) -> list[Setting]:
    """A winner's `confirm` trials answer for it; until one has ended, its candidate does."""
    confirming = {setting.id: setting for setting in settings if setting.phase != "search"}
    settings_by_trial = {trial.id: setting for setting in settings for trial in setting.trials}
    setting_ids = {winner.candidate: winner.setting_id for winner in log.winners}
    winners = []
    for number in setting_ids or [candidate.number for candidate in find_best_candidates(log)]:
        winner = confirming.get(setting_ids.get(number, ""))
        if not winner or not (winner.seed_count or winner.status_counts["diverged"]):
            winner = settings_by_trial.get(log.candidates[number].trial_ids[0])
        if winner:
            winners.append(winner)
    return _remove_dominated(winners, log) if len(log.metrics) > 1 else winners


def _remove_dominated(winners: Sequence[Setting], log: SearchLog) -> list[Setting]:
    """On fresh seeds, a member of the candidates' front may turn out to be dominated."""
    front = [winner for winner in winners if not winner.is_rankable]
    for group in group_settings((x for x in winners if x.is_rankable), log.compare).values():
        front += find_pareto_front(
            group, log.metrics, lambda setting: list(map(setting.compute_mean, log.metrics))
        )
    return front


def _find_unlogged_winners(settings: Sequence[Setting], logs: Sequence[SearchLog]) -> list[Setting]:
    """If a search's log is missing, its `confirm` trials remain its answer."""
    logged_trials = {x for log in logs for candidate in log.candidates for x in candidate.trial_ids}
    candidates = [setting for setting in settings if setting.phase == "search"]
    logged = {x.id for x in candidates if any(trial.id in logged_trials for trial in x.trials)}
    if logs and all(x.id in logged for x in candidates if x.complete_trials):
        return []
    logged |= {winner.setting_id for log in logs for winner in log.winners}
    return [x for x in settings if x.phase == "confirm" and x.id not in logged]
