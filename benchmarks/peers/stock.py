"""What an expert writes on stock Hydra: normalized tensors in memory, and a fused optimizer."""

from dataclasses import dataclass

import hydra
import torch
from hydra.core.config_store import ConfigStore
from torch import Tensor, nn
from torch.nn import functional
from torchvision.datasets import MNIST

from benchmarks.peers.mnist import BATCH_SIZE, MEAN, STD, TRAIN_COUNT, print_result


@dataclass
class Config:
    root: str = "data"
    device: str = "cpu"
    model: str = "mlp"
    optimizer: str = "adam"
    lr: float = 0.001
    momentum: float = 0.9
    epochs: int = 5
    seed: int = 0


ConfigStore.instance().store("stock", Config)


def build_mlp() -> nn.Module:
    return nn.Sequential(
        *(nn.Flatten(), nn.Linear(784, 128), nn.ReLU()),
        *(nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 10)),
    )


def build_cnn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3, stride=2, padding=1)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3, stride=2, padding=1)),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 120), nn.ReLU(), nn.Linear(120, 10)),
    )


def build_lenet() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 20, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(20, 50, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(50 * 4 * 4, 500), nn.ReLU(), nn.Linear(500, 10)),
    )


MODELS = {"mlp": build_mlp, "cnn": build_cnn, "lenet": build_lenet}


def load_tensors(config: Config, *, train: bool) -> tuple[Tensor, Tensor]:
    split = MNIST(config.root, train)
    images = split.data.to(config.device)[:, None].float()
    return images.sub_(255 * MEAN).div_(255 * STD), split.targets.to(config.device)


@torch.inference_mode()
def compute_accuracy(network: nn.Module, images: Tensor, labels: Tensor) -> float:
    predictions = torch.cat([network(batch).argmax(dim=1) for batch in images.split(500)])
    return int((predictions == labels).sum()) / len(labels)


@hydra.main(config_name="stock")
def main(config: Config) -> float:
    torch.manual_seed(config.seed)
    images, labels = load_tensors(config, train=True)
    network = MODELS[config.model]().to(config.device)
    optimizer = (
        torch.optim.SGD(network.parameters(), config.lr, config.momentum, fused=True)
        if config.optimizer == "sgd"
        else torch.optim.Adam(network.parameters(), config.lr, fused=True)
    )
    for _ in range(config.epochs):
        for indices in torch.randperm(TRAIN_COUNT, device=config.device).split(BATCH_SIZE):
            loss = functional.cross_entropy(network(images[indices]), labels[indices])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        val_acc = compute_accuracy(network, images[TRAIN_COUNT:], labels[TRAIN_COUNT:])
    print_result(val_acc, compute_accuracy(network, *load_tensors(config, train=False)))
    return val_acc


if __name__ == "__main__":
    main()
