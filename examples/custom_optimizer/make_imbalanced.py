"""Writes `imbalanced.npz`: MNIST with a twentieth of the training images of the digits 5 to 9."""

import numpy as np

import mnist_sweep

if __name__ == "__main__":
    _, data = mnist_sweep.prepare_trial()
    train_images, test_images = np.split(data.images[:, 0], [-data.test_count])
    train_labels, test_labels = np.split(data.labels, [-data.test_count])
    is_kept = (train_labels < 5) | (np.arange(len(train_labels)) % 20 == 0)
    np.savez(
        "imbalanced.npz",
        x_train=train_images[is_kept],
        y_train=train_labels[is_kept],
        x_test=test_images,
        y_test=test_labels,
    )
