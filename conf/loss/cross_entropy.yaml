# Cross-entropy, optionally with label smoothing and class weights.
kind: cross_entropy
label_smoothing: 0.0
class_weight: none  # or balanced: each class has the same total weight
