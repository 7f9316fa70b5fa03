"""Models whose `forward` a CUDA graph can repeat, and models whose `forward` it cannot."""

import random

import numpy as np
import torch
from torch import nn

call_count = 0


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Flatten(), nn.Linear(64, 16), nn.BatchNorm1d(16), nn.Dropout(0.3), nn.Linear(16, 3)
        )
        self.register_buffer("average", torch.ones(()))
        self.generator = np.random.default_rng(0)
        self.count = 0

    def forward(self, images):
        logits = self.layers(images)
        return logits * self.compute_factor(logits.detach()) if self.training else logits

    def compute_factor(self, logits):
        return self.average.lerp_(logits.abs().mean(), 0.1).clone()


class CountsEpochs(Plain):
    def train(self, mode=True):
        self.count += mode
        return super().train(mode)

    def compute_factor(self, logits):
        return 1 / self.count


class ReadsItem(Plain):
    def compute_factor(self, logits):
        return 1 if logits.mean().item() > 0 else 2


class Synchronizes(Plain):
    def compute_factor(self, logits):
        torch.cuda.synchronize()
        return 1


class CountsSteps(Plain):
    def compute_factor(self, logits):
        self.count += 1
        return 1 if self.count < 12 else 2


class CountsInGlobal(Plain):
    def compute_factor(self, logits):
        global call_count
        call_count += 1
        return 1 if call_count < 12 else 2


class CountsInClass(Plain):
    class_count = 0

    def compute_factor(self, logits):
        CountsInClass.class_count += 1
        return 1 if self.class_count < 12 else 2


class RebindsBuffer(Plain):
    def compute_factor(self, logits):
        self.average = 0.9 * self.average + 0.1 * logits.abs().mean()
        return self.average


class DrawsFromPython(Plain):
    def compute_factor(self, logits):
        return random.random()


class DrawsFromNumpy(Plain):
    def compute_factor(self, logits):
        return np.random.rand()


class DrawsFromOwnGenerator(Plain):
    def compute_factor(self, logits):
        return self.generator.random()


class DrawsOnHost(Plain):
    def compute_factor(self, logits):
        return torch.rand(()).item()
