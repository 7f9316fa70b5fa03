"""Cross-entropy with class weights and label smoothing, as `torch.nn.functional` defines it."""

import math

import numpy as np

from mnist_sweep.train.engines.compiled.jit.memory import Pointer

MIN_EXPONENT = -30  # below it, a probability is 0, so that no gradient becomes denormal


def compute_cross_entropy(
    logits: Pointer,
    gradients: Pointer,
    labels: Pointer,
    row_count: int,
    class_count: int,
    width: int,
    class_weights: Pointer,
    smoothing: float,
    totals: Pointer,
) -> None:
    """Store the batch loss's gradient. Add the loss times `row_count`, and the correct count."""
    batch_weight = class_weight_sum = loss = 0.0
    for row in range(row_count):
        batch_weight += class_weights[labels[row]]
    for column in range(class_count):
        class_weight_sum += class_weights[column]
    uniform_target = smoothing / class_count / batch_weight
    for row in range(row_count):
        scores, gradient, label = logits + row * width, gradients + row * width, labels[row]
        prediction = 0
        for column in range(class_count):
            prediction = column if scores[column] > scores[prediction] else prediction
        total = np.float32(0)
        for column in range(class_count):
            exponent = scores[column] - scores[prediction]
            gradient[column] = 0 if exponent < MIN_EXPONENT else math.exp(exponent)
            total += gradient[column]
        log_normalizer = np.float64(math.log(total)) + scores[prediction]
        label_target = (1.0 - smoothing) * class_weights[label] / batch_weight
        factor = (label_target + uniform_target * class_weight_sum) / total
        for column in range(class_count):
            target = uniform_target * class_weights[column] + label_target * (column == label)
            gradient[column] = factor * gradient[column] - target
            loss += target * (log_normalizer - scores[column])
        totals[1] += prediction == label
    totals[0] += loss * row_count
