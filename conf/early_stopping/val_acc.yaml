# Keep the epoch with the highest validation accuracy.
kind: val_acc
patience: 3  # stop after this many epochs without improvement
