"""The PyTorch twins of examples/moco/resnet.hpp and model.hpp, for one rank, with the same parameter names."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.resnet import BasicBlock


def stage(inputs: int, outputs: int, depth: int) -> nn.Module:
    if inputs == outputs:
        return nn.Sequential(*(BasicBlock(outputs, outputs) for _ in range(depth)))
    downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride=2, bias=False), nn.BatchNorm2d(outputs))
    return nn.Sequential(BasicBlock(inputs, outputs, 2, downsample), *stage(outputs, outputs, depth - 1))


class ResNet(nn.Module):
    """With no classifier. encoder.safetensors loads into it."""

    def __init__(self, channels: int, width: int, depths: Sequence[int], small_images: bool) -> None:
        super().__init__()
        kernel = 3 if small_images else 7
        self.conv1 = nn.Conv2d(channels, width, kernel, stride=2, padding=kernel // 2, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.relu = nn.ReLU(inplace=True)
        self.maxpool = nn.Identity() if small_images else nn.MaxPool2d(3, stride=2, padding=1)
        self.features = width
        for k, depth in enumerate(depths):
            self.add_module(f"layer{k + 1}", stage(self.features, width << k, depth))
            self.features = width << k

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.children():
            x = layer(x)
        return x.mean((2, 3))


class Encoder(nn.Module):
    def __init__(self, backbone: ResNet, features: int) -> None:
        super().__init__()
        self.backbone = backbone
        hidden = backbone.features
        self.head = nn.Sequential(nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, features))

    def forward(self, images: Tensor) -> Tensor:
        return functional.normalize(self.head(self.backbone(images)))


class MoCo(nn.Module):
    def __init__(self, encoder: Encoder, queue: Tensor, momentum: float, temperature: float = 0.2) -> None:
        """`queue` is (features, queue size), and normally distributed."""
        super().__init__()
        self.momentum, self.temperature = momentum, temperature
        self.encoder_q = encoder
        self.encoder_k = copy.deepcopy(encoder).requires_grad_(False)
        self.queue = nn.Buffer(functional.normalize(queue, dim=0))
        self.queue_ptr = nn.Buffer(torch.zeros(1, dtype=torch.int64))

    def follow(self) -> None:
        for key, query in zip(self.encoder_k.parameters(), self.encoder_q.parameters(), strict=True):
            key.lerp_(query.detach(), 1 - self.momentum)

    def contrast(self, queries: Tensor, keys: Tensor) -> Tensor:
        """The loss of each query. The keys join the queue."""
        logits = torch.cat([(queries * keys).sum(1, keepdim=True), queries @ self.queue.clone()], dim=1)
        size = self.queue.shape[1]
        self.queue[:, (self.queue_ptr + torch.arange(len(keys))) % size] = keys.T
        self.queue_ptr.add_(len(keys)).remainder_(size)
        first = torch.zeros(len(keys), dtype=torch.int64)
        return functional.cross_entropy(logits / self.temperature, first, reduction="none")

    def forward(self, query_images: Tensor, key_images: Tensor) -> Tensor:
        self.follow()
        return self.contrast(self.encoder_q(query_images), self.encoder_k(key_images)).mean()
