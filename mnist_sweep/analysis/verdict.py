"""The outcome of a ranking: whether its leader wins, and by how much."""

from dataclasses import dataclass

from mnist_sweep.analysis.decision import Criteria, Decision, decide_outcome
from mnist_sweep.analysis.intervals import Estimate, estimate_difference
from mnist_sweep.analysis.ranking import Ranking
from mnist_sweep.analysis.settings import Setting
from mnist_sweep.spec.metric import get_metric


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    best: Setting
    comparator: Setting  # the best setting that `best` does not beat; otherwise the runner-up
    unbeaten: list[Setting]  # the other settings that may be the best
    margin: Estimate  # over `comparator`; positive where `best` is better
    test_margin: Estimate  # the same contrast on the test set, computed after the choice


def compare_with_best(ranking: Ranking) -> Verdict | None:
    """Test the best setting against every other; None if there is no other, or no best."""
    if not ranking.metric or ranking.objectives:
        return None
    metric = get_metric(ranking.metric)
    settings = {x.id: x for x in ranking.ranked_settings if x.get_seed_values(metric.name)}
    if len(settings) < 2:
        return None
    if ranking.stopping_rule:
        criteria = ranking.stopping_rule.create_criteria(metric.sign, ranking.comparison_count)
    else:
        criteria = Criteria(metric.sign, ranking.comparison_count)
    decision = ranking.sequential_decision
    if not decision or not {decision.leader, *decision.margins} <= settings.keys():
        samples = {name: setting.get_sample(metric.name) for name, setting in settings.items()}
        decision = decide_outcome(samples, criteria)
    best, comparator = settings[decision.leader], settings[decision.comparator]
    test_samples = best.get_sample(metric.test_name), comparator.get_sample(metric.test_name)
    return Verdict(
        decision,
        best,
        comparator,
        unbeaten=[settings[name] for name in decision.unbeaten],
        margin=decision.margins[decision.comparator],
        test_margin=estimate_difference(*test_samples, metric.sign),
    )
