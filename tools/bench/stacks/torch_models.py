"""Ordinary PyTorch work: a transformer's encoder, some training, an LSTM, a sort and an FFT."""

from collections.abc import Callable

import torch
from steps import run_steps
from torch import nn

torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False


def encoder() -> torch.Tensor:
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 8, 1024, dropout=0), 4).eval().cuda()
    return model(torch.randn(64, 2, 256).cuda())


def train() -> torch.Tensor:
    features = (nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 32, 3))
    model = nn.Sequential(*features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)).cuda()
    images, labels = torch.randn(32, 3, 32, 32).cuda(), (torch.arange(32) % 10).cuda()
    optimiser, losses = torch.optim.Adam(model.parameters()), []
    for _ in range(3):
        optimiser.zero_grad()
        losses.append(nn.functional.cross_entropy(model(images), labels))
        losses[-1].backward()
        optimiser.step()
    return torch.stack(losses)


def lstm() -> torch.Tensor:
    return nn.LSTM(32, 64).cuda()(torch.randn(20, 4, 32).cuda())[0]


def sort() -> torch.Tensor:
    return torch.randn(100_000).cuda().sort()[0].softmax(0).cumsum(0)


def fft() -> torch.Tensor:
    return torch.fft.rfft2(torch.randn(256, 256).cuda()).abs()


def seeded(step: Callable[[], torch.Tensor]) -> Callable[[], bytes]:
    def run() -> bytes:
        torch.manual_seed(0)
        return bytes(step().detach().cpu().numpy().tobytes())

    return run


run_steps({step.__name__: seeded(step) for step in (encoder, train, lstm, sort, fft)}, unstable=("train", "sort"))
