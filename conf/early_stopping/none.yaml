# Train all epochs, and keep the last.
kind: none
