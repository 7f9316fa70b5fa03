"""The answer to a sweep's question, in a few sentences."""

import math

from mnist_sweep.analysis.intervals import ALPHA
from mnist_sweep.analysis.ranking import Ranking
from mnist_sweep.analysis.settings import Setting
from mnist_sweep.analysis.verdict import Verdict
from mnist_sweep.messages import format_count
from mnist_sweep.report.advice import format_advice
from mnist_sweep.report.formatting import (
    format_estimate,
    format_margin,
    format_metric_value,
    format_score,
    format_settings,
    is_displayed_positive,
    join_truncated,
    join_words,
)
from mnist_sweep.spec.metric import get_metric

MAX_CORRECTION_FACTOR = 3  # an interval that the correction widens more than this says nothing


def format_verdict(ranking: Ranking, verdict: Verdict | None) -> str:
    """Return the verdict; empty without validation data, since test data never names a winner."""
    is_running = ranking.count_trials("pending") > 0
    if not ranking.count_trials("complete"):
        return f"No trial on {ranking.dataset} is complete{' yet' if is_running else ''}."
    if not ranking.metric:
        return ""
    opening = f"{'So far on' if is_running else 'On'} {ranking.dataset}"
    if ranking.conditions:
        opening += f" where {join_words(list(map(str, ranking.conditions)))}"
    return f"{opening}, {_format_claim(ranking, ranking.metric, verdict)}"


def format_setting_name(setting: Setting, ranking: Ranking) -> str:
    """Name a setting by the keys that distinguish it from the others."""
    name = format_settings(setting.values, ranking.keys)
    return name or f"the setting without {join_words(ranking.keys)}"


def _format_claim(ranking: Ranking, metric: str, verdict: Verdict | None) -> str:
    if not ranking.ranked_settings:
        return "no setting can be named the best, since each has a seed that did not finish."
    best = ranking.ranked_settings[0]
    if ranking.objectives:
        return _format_front(ranking)
    if best.phase == "search":
        return (
            f"{format_setting_name(best, ranking)} leads the search with "
            f"{format_score(best.compute_mean(metric), metric)}, which is likely too good until "
            "it is confirmed on fresh seeds."
        )
    if verdict:
        return " ".join(filter(None, _format_comparison(verdict, ranking, metric)))
    return _format_single_setting(best, ranking, metric)


def _format_single_setting(setting: Setting, ranking: Ranking, metric: str) -> str:
    scores = [
        f"{format_estimate(setting.estimate_metric(x.name), x.name)}{x.unit} {x.label}"
        for x in map(get_metric, (metric, "test_acc"))
        if setting.get_seed_values(x.name)
    ]
    subject = format_setting_name(setting, ranking)
    if not scores:
        return f"{subject} has no {get_metric(metric).label}."
    if len(ranking.primary_settings) > 1:
        subject += " is the only setting that finished; it"
    claim = f"{subject} reaches {join_words(scores)}"
    if setting.seed_count > 1:
        return f"{claim} over {_format_seed_count(setting.seed_count, setting)}."
    if setting.estimate_metric(metric).covers_seeds:
        return f"{claim} over {len(setting.trials)} folds."
    more = "hydra.sweeper.confirm_seeds=3" if setting.phase == "confirm" else "-m seed=0,1,2"
    return f"{claim}. With one seed the seed noise is unknown; {more} measures it."


def _format_comparison(verdict: Verdict, ranking: Ranking, metric: str) -> list[str]:
    best = format_setting_name(verdict.best, ranking)
    comparator = format_setting_name(verdict.comparator, ranking)
    score = format_score(verdict.best.compute_mean(metric), metric)
    margin = format_margin(verdict.margin.mean, metric)
    if verdict.comparator.phase == "search":
        return [f"{best} leads with {score}, but {comparator} is not confirmed on fresh seeds."]
    method = _format_method(verdict, metric)
    scope = _format_shared_seeds(verdict)
    test_result = _format_test_margin(verdict, metric)
    if verdict.decision.outcome == "winner":
        if len(ranking.ranked_settings) > 2:
            comparator = f"the runner-up, {comparator},"
        return [
            f"{best} wins with {score}: it beats {comparator} by {margin}{scope}{method}.",
            test_result,
        ]
    if verdict.decision.outcome == "equivalent":
        names = [format_setting_name(x, ranking) for x in (verdict.best, *verdict.unbeaten)]
        subject = join_words(names) if len(names) == 2 else f"{len(names):,} settings"
        spec = get_metric(metric)
        limit = f"{verdict.decision.criteria.min_difference * spec.display_scale:g}"
        if spec.unit == "%":
            limit += " points"
        is_ahead = is_displayed_positive(verdict.margin.mean, metric)
        return [
            f"{subject} are equally good: they differ by less than {limit}.",
            f"{best} {'leads with' if is_ahead else 'reaches'} {score}.",
            f"The others are {join_truncated(names[1:])}." if len(names) > 2 else "",
            test_result,
        ]
    if not is_displayed_positive(verdict.margin.mean, metric):
        standing = f"is not ahead of {comparator} on the seeds that they share{method}"
        if verdict.best.seed_count == verdict.comparator.seed_count:
            standing = f"is level with {comparator}{method}"
    elif verdict.decision.reason == "one_seed":
        standing = f"is {margin} ahead of {comparator}{scope}{method}"
    else:
        standing = f"cannot be told apart from {comparator}: it is {margin} ahead{scope}{method}"
    return [
        f"{best} reaches {score}, and {standing}.",
        _format_possible_best(verdict, ranking),
        format_advice(verdict, ranking),
    ]


def _format_shared_seeds(verdict: Verdict) -> str:
    """Say so if the margin omits seeds, since it then is not the difference of the two means."""
    shared_count = verdict.margin.seed_count
    seed_count = max(verdict.best.seed_count, verdict.comparator.seed_count)
    if not verdict.margin.is_paired or shared_count >= seed_count:
        return ""
    return f" on the {'seed' if shared_count == 1 else 'seeds'} that they share"


def _format_method(verdict: Verdict, metric: str) -> str:
    """Format the margin's interval and what it covers, in parentheses."""
    margin, criteria = verdict.margin, verdict.decision.criteria
    uncorrected = margin.with_alpha(ALPHA)
    if margin.coverage == "nothing":
        return ""
    if margin.coverage == "images":
        return f" (the images alone give ± {format_metric_value(uncorrected.half_width, metric)})"
    counts = {"comparison": criteria.comparison_count, "round": criteria.round_count}
    tests = join_words([format_count(count, noun) for noun, count in counts.items() if count > 1])
    correction = f"corrected for {tests}" if tests else ""
    is_too_wide = margin.half_width > MAX_CORRECTION_FACTOR * uncorrected.half_width
    if is_too_wide and not margin.excludes_zero:
        margin, correction = uncorrected, f"too few to correct for {tests}"
    low, high = (format_metric_value(end, metric) for end in (margin.low, margin.high))
    repeats = _format_seed_count(margin.seed_count, verdict.best)
    if fold_sizes := verdict.best.trials[0].data.fold_sizes:
        repeats += f" of {len(fold_sizes)} folds"
    if not margin.is_paired:
        repeats = "unpaired seeds"
    sources = f"{repeats} only" if margin.coverage == "seeds" else f"images and {repeats}"
    parts = [f"95% interval {low} to {high} over {sources}", correction]
    return f" ({', '.join(filter(None, parts))})"


def _format_test_margin(verdict: Verdict, metric: str) -> str:
    if math.isnan(verdict.test_margin.mean):
        return ""
    return f"On the test set its lead is {format_margin(verdict.test_margin, metric)}."


def _format_possible_best(verdict: Verdict, ranking: Ranking) -> str:
    if len(ranking.ranked_settings) == 2 or verdict.decision.reason == "one_seed":
        return ""
    if len(verdict.unbeaten) == 1:
        return "It beats all the others."
    if len(verdict.unbeaten) + 1 == len(ranking.ranked_settings):
        return f"Any of the {len(ranking.ranked_settings):,} settings may be the best."
    names = [format_setting_name(setting, ranking) for setting in verdict.unbeaten[1:]]
    return f"Besides these two, the best may be {join_truncated(names)}."


def _format_seed_count(count: int, setting: Setting) -> str:
    return format_count(count, "fresh seed" if setting.phase == "confirm" else "seed")


def _format_front(ranking: Ranking) -> str:
    def format_objectives(setting: Setting) -> str:
        return " with ".join(format_score(setting.compute_mean(x), x) for x in ranking.objectives)

    front = ranking.ranked_settings
    labels = " against ".join(get_metric(name).label for name in ranking.objectives)
    low, high = format_objectives(front[-1]), format_objectives(front[0])
    span = f"from {low} to {high}" if len(front) > 1 else high
    return f"the Pareto front of {labels} has {format_count(len(front), 'setting')}: {span}."
