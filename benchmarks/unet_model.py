"""The PyTorch twin of examples/unet/model.hpp, with the same parameter names. model.safetensors loads into it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

GROUPS, HEADS = 8, 4


def same_size_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, kernel_size=3, padding=1)


def halving_conv(inputs: int) -> nn.Module:
    return nn.Conv2d(inputs, 2 * inputs, kernel_size=4, stride=2, padding=1)


class NormedConv(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv, self.norm = same_size_conv(inputs, outputs), nn.GroupNorm(GROUPS, outputs)

    def forward(self, maps: Tensor) -> Tensor:
        return self.norm(self.conv(maps))


class SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width)

    def forward(self, maps: Tensor) -> Tensor:
        tokens = maps.permute(0, 2, 3, 1).flatten(1, 2)
        parts = self.qkv(self.norm(tokens)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*parts.unbind()).transpose(1, 2).flatten(2)
        return (tokens + self.out(attended)).unflatten(1, maps.shape[2:]).permute(0, 3, 1, 2)


class LinearAttention(SelfAttention):
    def forward(self, maps: Tensor) -> Tensor:
        tokens = maps.flatten(2).mT
        q, k, v = self.qkv(self.norm(tokens)).unflatten(2, (3, HEADS, -1)).unbind(2)
        attended = torch.einsum("bnhd,bmhd,bmhe->bnhe", q.softmax(3), k.softmax(1), v).flatten(2)
        return maps + self.out(attended).mT.unflatten(2, maps.shape[2:])


class CrossAttention(nn.Module):
    def __init__(self, width: int, context_width: int) -> None:
        super().__init__()
        self.norm, self.context_norm = nn.LayerNorm(width), nn.LayerNorm(context_width)
        self.q, self.kv = nn.Linear(width, width, bias=False), nn.Linear(context_width, 2 * width, bias=False)
        self.out = nn.Linear(width, width)

    def forward(self, maps: Tensor, context: Tensor, visible: Tensor | None = None) -> Tensor:
        q = self.q(self.norm(maps.flatten(2).mT)).unflatten(2, (HEADS, -1)).transpose(1, 2)
        k, v = self.kv(self.context_norm(context)).unflatten(2, (2, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mask = None if visible is None else visible[:, None, None]
        attended = functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)
        return maps + self.out(attended).mT.unflatten(2, maps.shape[2:])


class Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, conditions: int, attends: bool = False) -> None:
        super().__init__()
        self.cond = nn.Linear(conditions, 2 * outputs)
        self.block1 = NormedConv(inputs, outputs)
        self.attention = SelfAttention(outputs) if attends else nn.Identity()
        self.extra = nn.ModuleDict()
        self.block2 = NormedConv(outputs, outputs)
        self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, kernel_size=1)

    def forward(self, maps: Tensor, condition: Tensor, *context: Tensor) -> Tensor:
        scale, shift = self.cond(condition).view(len(maps), 2, -1, 1, 1).unbind(1)
        hidden = self.attention(functional.silu(self.block1(maps) * (scale + 1) + shift))
        if "linear" in self.extra:
            hidden = self.extra["linear"](hidden)
        if "cross" in self.extra:
            hidden = self.extra["cross"](hidden, *context)
        return functional.silu(self.block2(hidden)) + self.skip(maps)


class UNet(nn.Module):
    def __init__(self, width: int = 32, channels: int = 1, classes: int = 10) -> None:
        super().__init__()
        conditions = 4 * width
        self.time1, self.time2 = nn.Linear(width, conditions), nn.Linear(conditions, conditions)
        self.label = nn.Embedding(classes, conditions)
        self.stem = same_size_conv(channels, width)
        self.enc1, self.down1 = Stage(width, width, conditions), halving_conv(width)
        self.enc2, self.down2 = Stage(2 * width, 2 * width, conditions), halving_conv(2 * width)
        self.mid = Stage(4 * width, 4 * width, conditions, attends=True)
        self.up2, self.dec2 = same_size_conv(4 * width, 2 * width), Stage(4 * width, 2 * width, conditions)
        self.up1, self.dec1 = same_size_conv(2 * width, width), Stage(2 * width, width, conditions)
        self.head = nn.Conv2d(width, channels, kernel_size=1)

    def add_linear_attention(self) -> None:
        for stage in self.enc1, self.enc2, self.dec2, self.dec1:
            stage.extra["linear"] = LinearAttention(stage.block2.norm.num_channels)

    def add_cross_attention(self, context_width: int) -> None:
        for stage in self.enc2, self.mid, self.dec2:
            stage.extra["cross"] = CrossAttention(stage.block2.norm.num_channels, context_width)

    def forward(self, images: Tensor, levels: Tensor, labels: Tensor, *context: Tensor) -> Tensor:
        """`context` is the sequence for cross-attention, and then, if it is padded, which of its tokens are visible."""
        frequencies = torch.logspace(0, -4, self.time1.in_features // 2, dtype=images.dtype, device=images.device)
        phases = torch.outer(levels.to(images.dtype), frequencies)
        time = self.time2(functional.gelu(self.time1(torch.hstack([phases.sin(), phases.cos()]))))
        condition = functional.silu(time + self.label(labels))

        full = self.enc1(self.stem(images), condition, *context)
        half = self.enc2(self.down1(full), condition, *context)
        maps = self.mid(self.down2(half), condition, *context)
        for up, stage, across in (self.up2, self.dec2, half), (self.up1, self.dec1, full):
            doubled = functional.interpolate(maps, scale_factor=2.0)
            maps = stage(torch.hstack([up(doubled), across]), condition, *context)
        return self.head(maps)
