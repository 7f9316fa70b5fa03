import numpy as np
import pytest
from sklearn import metrics as reference

from mnist_sweep.data.dataset import Dataset
from mnist_sweep.messages import UserError
from mnist_sweep.spec.code import CustomMetricSpec
from mnist_sweep.spec.metric import get_metric, register_custom_metric
from mnist_sweep.spec.scores import Predictions
from mnist_sweep.train.metrics import Scores, compute_pseudovalues

CLASS_SHARES = [0.7, 0.2, 0.1]


def create_scores(image_count=600, seed=0, **custom_metrics):
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, image_count, p=CLASS_SHARES)
    logits = rng.normal(size=(image_count, 3)) + 1.5 * np.eye(3)[labels]
    data = Dataset("x", np.zeros((image_count, 1, 1, 1), np.uint8), labels, ("a", "b", "c"), 0)
    specs = {name: CustomMetricSpec.parse(config) for name, config in custom_metrics.items()}
    return Scores(data, np.arange(image_count), logits, specs)


def test_balanced_accuracy_and_macro_f1_equal_scikit_learns():
    scores = create_scores()
    pair = scores.data.labels, scores.logits.argmax(axis=1)
    metrics = scores.compute_metrics("test")
    assert metrics["test_balanced_acc"] == pytest.approx(reference.balanced_accuracy_score(*pair))
    assert metrics["test_macro_f1"] == pytest.approx(reference.f1_score(*pair, average="macro"))


def test_a_class_without_labels_counts_for_macro_f1_only_if_it_is_predicted():
    labels, predictions = np.array([0, 0, 3, 3], np.uint8), np.array([0, 2, 3, 3], np.uint8)
    outputs = Predictions(labels, predictions, np.zeros(4))
    assert get_metric("val_balanced_acc").score_images(outputs).mean() == pytest.approx(0.75)
    assert get_metric("val_macro_f1").score_images(outputs).mean() == pytest.approx((2 / 3 + 1) / 3)


@pytest.mark.parametrize("name", ["val_balanced_acc", "val_macro_f1"])
def test_per_image_values_give_the_spread_of_the_score_over_validation_sets(name):
    score_images, means, errors = get_metric(name).score_images, [], []
    for seed in range(400):
        values = score_images(
            Predictions(*create_scores(seed=seed).collect_predictions("val").values())
        )
        means.append(values.mean())
        errors.append(values.std() / len(values) ** 0.5)
    assert np.mean(errors) == pytest.approx(np.std(means), rel=0.1)


def test_the_pseudovalues_of_a_mean_have_its_standard_error():
    values = np.random.default_rng(0).normal(size=(40, 1000))
    errors = [
        compute_pseudovalues(lambda indices, row=row: row[indices].mean(), 1000).std(ddof=1)
        / 50**0.5
        for row in values
    ]
    assert np.mean(errors) == pytest.approx(1000**-0.5, rel=0.05)


def test_a_custom_metric_gets_its_arguments_and_the_input_that_it_asks_for():
    scores = create_scores(
        f1={"_target_": "sklearn.metrics.f1_score", "average": "macro"},
        nll={"_target_": "sklearn.metrics.log_loss", "input": "probabilities"},
    )
    metrics = scores.compute_metrics("val")
    assert metrics["val_f1"] == pytest.approx(metrics["val_macro_f1"])
    assert metrics["val_nll"] == pytest.approx(metrics["val_loss"])


def test_a_custom_metric_that_returns_nan_is_named():
    config = {"target": "m.f", "sources": {"m.py": "def f(x, y): return float('nan')"}}
    with pytest.raises(UserError, match=r"metrics\.broken returned nan"):
        create_scores(broken=config).compute_metrics("val")


def test_a_custom_metric_cannot_replace_a_built_in_one():
    with pytest.raises(UserError, match="built-in metric"):
        register_custom_metric("macro_f1", {})
