import numpy as np

from mnist_sweep.analysis.pareto import find_best_candidates
from mnist_sweep.analysis.studies import compute_importances
from mnist_sweep.spec.dimension import Dimension
from mnist_sweep.store.search import Candidate, SearchLog

DIMENSIONS = [Dimension("irrelevant", low=0.0, high=1.0), Dimension("loss", low=0.0, high=1.0)]


def test_the_deciding_key_is_the_important_one_although_most_candidates_were_pruned():
    log = SearchLog(1, ["val_loss"], (), DIMENSIONS)
    for number, (irrelevant, loss) in enumerate(np.random.default_rng(0).random((60, 2)).tolist()):
        result = ("complete", [loss] * 3, [loss]) if loss < 0.05 else ("pruned", [loss])
        params = {"irrelevant": irrelevant, "loss": loss}
        log.candidates.append(Candidate(number, "", params, [], *result))
    assert compute_importances(log, "")["loss"] > 0.8


def test_the_front_holds_the_candidates_that_none_dominates():
    scores = [[0.9, 100], [0.8, 10], [0.85, 200], [0.8, 20], [0.95, 1000]]
    candidates = [Candidate(n, "", {}, [], "complete", [], x) for n, x in enumerate(scores)]
    log = SearchLog(1, ["val_acc", "parameters"], (), DIMENSIONS, candidates)
    assert {candidate.number for candidate in find_best_candidates(log)} == {0, 1, 4}
