# MNIST if it is on disk or can be downloaded; otherwise mnist_5k.
kind: auto
