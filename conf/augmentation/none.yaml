# Training images as they are.
kind: none
