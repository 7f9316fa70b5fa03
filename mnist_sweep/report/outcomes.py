"""The content of `verdict.json`: each table's outcome, for programs."""

import math
from typing import Any

from mnist_sweep.analysis.intervals import Estimate
from mnist_sweep.analysis.ranking import Ranking
from mnist_sweep.analysis.settings import Setting
from mnist_sweep.analysis.verdict import Verdict
from mnist_sweep.report.verdict import format_verdict


def encode_outcome(ranking: Ranking, verdict: Verdict | None) -> dict[str, Any]:
    """Return JSON values with the same keys for any outcome. `docs/results.md` lists them."""

    def get_keys(setting: Setting) -> dict[str, Any]:
        return {key: setting.values[key] for key in ranking.keys if key in setting.values}

    outcome: dict[str, Any] = {
        "dataset": ranking.dataset,
        "metric": ranking.metric,
        "outcome": "undecided",
        "reason": _explain_missing_verdict(ranking),
        **dict.fromkeys(["best", "score", "comparator", "margin", "test_margin"]),
        "possible_best": [],
        "pending": ranking.count_trials("pending"),
        "text": format_verdict(ranking, verdict),
    }
    if not ranking.metric or not ranking.ranked_settings:
        return outcome
    best = verdict.best if verdict else ranking.ranked_settings[0]
    possible_best = [best, *verdict.unbeaten] if verdict else ranking.ranked_settings
    outcome["best"] = get_keys(best)
    outcome["score"] = _encode_estimate(best.estimate_metric(ranking.metric))
    outcome["possible_best"] = list(map(get_keys, possible_best))
    if verdict and "search" not in (best.phase, verdict.comparator.phase):
        outcome["outcome"], outcome["reason"] = verdict.decision.outcome, verdict.decision.reason
        outcome["comparator"] = get_keys(verdict.comparator)
        outcome["margin"] = _encode_estimate(verdict.margin)
        outcome["test_margin"] = _encode_estimate(verdict.test_margin)
    return outcome


def _explain_missing_verdict(ranking: Ranking) -> str:
    if not ranking.metric:
        return "no_validation_data"
    if not ranking.ranked_settings:
        return "no_results"
    if ranking.objectives:
        return "pareto_front"
    if any(setting.phase == "search" for setting in ranking.ranked_settings):
        return "unconfirmed"
    return "one_setting"


def _encode_estimate(estimate: Estimate) -> dict[str, Any] | None:
    if math.isnan(estimate.mean):
        return None
    has_interval = estimate.coverage != "nothing"
    return {
        "mean": estimate.mean,
        "low": estimate.low if has_interval else None,
        "high": estimate.high if has_interval else None,
        "alpha": estimate.alpha,
        "seeds": estimate.seed_count,
        "interval_over": estimate.coverage,
    }
