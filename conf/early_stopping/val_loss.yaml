# Keep the epoch with the lowest validation loss.
kind: val_loss
patience: 3  # stop after this many epochs without improvement
