"""The same programs, made to fit by hand with the usual tools. Run these without `oversub exec`."""

import argparse
import importlib
import sys
from contextlib import nullcontext
from typing import Any

import torch

import pytorch
from common import byte_count, measure, options

# What the activations, and the layer that is being copied in, need of the capacity.
WORKING_BYTES = 640 << 20
HOST_BYTES = 64 << 30


def offloaded_llama(capacity: int) -> Any:
    from accelerate import dispatch_model, infer_auto_device_map

    model = pytorch.llama_7b()
    device_map = infer_auto_device_map(
        model,
        max_memory={0: capacity - WORKING_BYTES, "cpu": HOST_BYTES},
        no_split_module_classes=["LlamaDecoderLayer"],
    )
    for name, device in device_map.items():
        if device == "cpu":
            model.get_submodule(name).cpu()
    return dispatch_model(model, device_map, main_device=0)


def parse() -> argparse.Namespace:
    parser = options(__doc__)
    parser.add_argument(
        "program",
        choices=["gpt2", "resnet", "prefill", "decode"],
        help="training uses PyTorch's save_on_cpu, and inference uses accelerate",
    )
    parser.add_argument("--capacity", type=byte_count, metavar="BYTES", help="for accelerate")
    arguments = parser.parse_args()
    if (arguments.capacity is None) != (arguments.program in ("gpt2", "resnet")):
        parser.error("prefill and decode need --capacity, and the others take none")
    if arguments.capacity and arguments.free:
        parser.error("the model is built on the GPU before it is offloaded, so --free cannot apply")
    return arguments


def main() -> None:
    arguments = parse()
    program = importlib.import_module(arguments.program)
    pytorch.start(arguments.free)
    is_training = arguments.capacity is None
    step = program.build() if is_training else program.step_of(offloaded_llama(arguments.capacity))
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    with torch.autograd.graph.save_on_cpu(pin_memory=True) if is_training else nullcontext():
        measure(step, arguments)
    print(f"peak_bytes {torch.cuda.max_memory_reserved()}", file=sys.stderr)


if __name__ == "__main__":
    main()
