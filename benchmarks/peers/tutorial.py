"""Adam against SGD as the tutorials teach it: transforms and a `DataLoader`.

usage: python -m benchmarks.peers.tutorial root=DATA epochs=5
"""

import sys

import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, random_split
from torchvision import datasets, transforms

from benchmarks.peers.mnist import BATCH_SIZE, MEAN, STD, TRAIN_COUNT, print_result

OPTIMIZERS = (
    lambda parameters: torch.optim.Adam(parameters, lr=0.001),
    lambda parameters: torch.optim.SGD(parameters, lr=0.01, momentum=0.9),
)


@torch.no_grad()
def compute_accuracy(network: nn.Module, loader: DataLoader) -> float:
    correct_count = sum(
        int((network(images).argmax(dim=1) == labels).sum()) for images, labels in loader
    )
    return correct_count / len(loader.dataset)


def main(root: str, epochs: str) -> None:
    torch.manual_seed(0)
    transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    train_and_val = datasets.MNIST(root, train=True, transform=transform)
    train, val = random_split(train_and_val, [TRAIN_COUNT, len(train_and_val) - TRAIN_COUNT])
    test = datasets.MNIST(root, train=False, transform=transform)
    for create_optimizer in OPTIMIZERS:
        network = nn.Sequential(
            *(nn.Flatten(), nn.Linear(784, 128), nn.ReLU()),
            *(nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)),
        )
        optimizer = create_optimizer(network.parameters())
        for _ in range(int(epochs)):
            for images, labels in DataLoader(train, BATCH_SIZE, shuffle=True):
                loss = functional.cross_entropy(network(images), labels)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            val_acc = compute_accuracy(network, DataLoader(val, 1000))
        print_result(val_acc, compute_accuracy(network, DataLoader(test, 1000)))


if __name__ == "__main__":
    main(**dict(argument.split("=", 1) for argument in sys.argv[1:]))
