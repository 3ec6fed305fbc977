"""What the PyTorch programs share. Weights are random and seeded, so nothing is downloaded."""

from collections.abc import Callable
from typing import Any

import torch

from ballast import leave_free
from common import Step, measure, options


def start(free: int | None) -> None:
    # The context and both cuBLAS handles, autograd's included, come before the ballast.
    small = torch.ones(8, 8, device="cuda", requires_grad=True)
    (small @ small).sum().backward()
    leave_free(free)
    torch.manual_seed(0)


def main(description: str | None, build: Callable[[], Step]) -> None:
    arguments = options(description).parse_args()
    start(arguments.free)
    measure(build(), arguments)


def training_step(model: Any, compute_loss: Callable[[], Any]) -> Step:
    """AdamW in mixed precision."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = compute_loss()
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def llama_7b() -> Any:
    """For inference, in bf16."""
    # Importing it takes seconds, which the programs that do not need it are spared.
    from transformers import AutoModelForCausalLM, LlamaConfig

    torch.set_grad_enabled(False)
    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(LlamaConfig(), dtype=torch.bfloat16).eval()
