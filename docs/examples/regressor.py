"""A PyTorch model for finetune.c. As a script, under PyTorch or tensorc, it saves its first weights."""

import torch
from torch import nn


class Regressor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(1, 16), nn.GELU(), nn.Linear(16, 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.layers(x)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.save(Regressor().state_dict(), "regressor.pt")
