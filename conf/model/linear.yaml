# Softmax regression: no hidden layer.
kind: linear
