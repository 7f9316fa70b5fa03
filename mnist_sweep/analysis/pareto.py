"""The candidates of a search that no other candidate dominates."""

import operator
from collections.abc import Callable, Iterable, Sequence

from mnist_sweep.spec.metric import get_metric
from mnist_sweep.store.search import Candidate, SearchLog


def find_pareto_front[T](
    items: Iterable[T], metrics: Sequence[str], get_values: Callable[[T], Sequence[float]]
) -> list[T]:
    """Return the items that no other equals or beats on all `metrics`, best first by the first."""
    cost_signs = [-get_metric(metric).sign for metric in metrics]
    costs = [(list(map(operator.mul, cost_signs, get_values(item))), item) for item in items]
    front: list[tuple[list[float], T]] = []
    for cost, item in sorted(costs, key=operator.itemgetter(0)):
        if not any(all(map(operator.le, other_cost, cost)) for other_cost, _ in front):
            front.append((cost, item))
    return [item for _, item in front]


def find_best_candidates(log: SearchLog) -> list[Candidate]:
    """Return each compared value's winner; with several metrics, its Pareto front."""
    complete = [x for x in log.candidates if x.status == "complete" and log.contains(x)]
    best = []
    for compared_value in log.compared_values:
        candidates = [
            candidate for candidate in complete if candidate.compared_value == compared_value
        ]
        best += find_pareto_front(candidates, log.metrics, lambda x: x.values or ())
    return best


def find_best_pruned(log: SearchLog) -> list[Candidate]:
    """Return, for each compared value without a winner, the pruned candidate that got furthest."""
    with_winner = {candidate.compared_value for candidate in find_best_candidates(log)}
    sign = get_metric(log.metrics[0]).sign
    pruned = [x for x in log.candidates if x.status == "pruned" and log.contains(x)]
    pruned.sort(key=lambda candidate: (len(candidate.curve), sign * candidate.curve[-1]))
    return list(
        {x.compared_value: x for x in pruned if x.compared_value not in with_winner}.values()
    )
