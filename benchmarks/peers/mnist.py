"""MNIST's constants, and the line in which every peer reports a trial."""

MEAN, STD = 0.1307, 0.3081
TRAIN_COUNT = 54_000  # of the 60,000; the others are for validation
BATCH_SIZE = 64


def print_result(val_acc: float, test_acc: float) -> None:
    print(f"val_acc={val_acc:.4f} test_acc={test_acc:.4f}", flush=True)
