"""What to train next. Schedulers do no I/O and print nothing."""
