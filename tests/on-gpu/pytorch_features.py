"""One feature of PyTorch on 3 GiB of tensors: `pytorch_features.py FEATURE [FREE_BYTES]`.

It prints a result that must be the same with room, and under `oversub exec` without.
"""

import os
import sys

import torch
import torch.distributed
import torch.multiprocessing

from ballast import leave_free

TENSORS, ELEMENTS = 12, 2**26
FREE = int(float(sys.argv[2])) if len(sys.argv) > 2 else None


def tensors(count=TENSORS):
    return [torch.full((ELEMENTS,), i + 1.0, device="cuda") for i in range(count)]


def total(held):
    return sum(tensor[::4096].double().sum().item() for tensor in held)


def start():
    total([torch.ones(8192, device="cuda").mul_(2)])
    leave_free(FREE)


def plain():
    start()
    return total([tensor.mul_(3) for tensor in tensors()])


def expandable():
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    return plain()


def answer(pipe):
    pipe.send(plain())


def add_to_each(pipe):
    total([torch.ones(8192, device="cuda").add_(1)])
    pipe.send("ready")
    for tensor in pipe.recv():
        tensor.add_(5)
    torch.cuda.synchronize()
    pipe.send("done")


def spawn(target):
    context = torch.multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    worker = context.Process(target=target, args=(theirs,), daemon=True)
    worker.start()
    theirs.close()
    return worker, ours


def spawned():
    worker, pipe = spawn(answer)
    result = pipe.recv()
    worker.join()
    return result


def shared():
    worker, pipe = spawn(add_to_each)
    pipe.recv()
    start()
    held = tensors()
    pipe.send([held[0], held[-1]])
    pipe.recv()
    worker.join()
    return total(held)


def graph():
    start()
    held, captured = tensors(TENSORS // 2), torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        doubled = [tensor.add_(1) * 2 for tensor in held]
    for _ in range(3):
        captured.replay()
    return total(doubled)


def compiled():
    step = torch.compile(lambda tensor: tensor.copy_(tensor * 2 + tensor.abs().sqrt().floor()))
    start()
    return total([step(tensor) for tensor in tensors()])


def nccl():
    torch.distributed.init_process_group("nccl", device_id=torch.device("cuda:0"))
    start()
    held = tensors()
    for tensor in held:
        torch.distributed.all_reduce(tensor)
    torch.distributed.all_gather_into_tensor(held[0], held[-1])
    result = total(held)
    torch.distributed.destroy_process_group()
    return result


def cache():
    """It fits once the cache is freed, so nothing may spill."""
    start()
    del tensors(6)[:]
    return total([torch.ones(5 * ELEMENTS, device="cuda")])


def products():
    """Every layout and size class of GEMM, on integers so that any order of sums is exact."""
    start()
    torch.manual_seed(0)

    def matrix(*shape, dtype):
        return torch.empty(shape, device="cuda", dtype=dtype).random_(-2, 3)

    held, sums = tensors(8), []
    for dtype, (m, n, k) in [
        (torch.bfloat16, (2048, 11008, 4096)),
        (torch.float32, (9000, 7001, 8200)),
        (torch.float16, (300, 40_000, 3000)),
    ]:
        for flip_a, flip_b in [(False, False), (False, True), (True, False), (True, True)]:
            a = matrix(k, m, dtype=dtype).T if flip_a else matrix(m, k, dtype=dtype)
            b = matrix(n, k, dtype=dtype).T if flip_b else matrix(k, n, dtype=dtype)
            for c in (a @ b, torch.addmm(matrix(n, dtype=dtype), a, b)):
                sums.append((c[::7, ::3].double().cumsum(0).cumsum(1) % 1009).sum().item())
    a, b = (matrix(48, 1024, 1024, dtype=torch.float32) for _ in range(2))
    sums.append((torch.bmm(a, b)[:, ::9].double().cumsum(0) % 1009).sum().item())
    return sum(sums) + total(held)


def chains():
    """GEMMs back to back, on inputs that a GEMM, a kernel or another stream has just written."""
    start()
    torch.manual_seed(0)
    side, result = 4096, 0.0
    weights = [torch.empty(side, side, device="cuda").random_(-1, 2) for _ in range(8)]
    held, other = tensors(10), torch.cuda.Stream()
    shift = torch.eye(side, device="cuda").roll(1, 0)
    for stream in [torch.cuda.default_stream(), torch.cuda.Stream()] * 10:
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            a, b, c, d, e, f = (weights[i] for i in torch.randperm(8)[:6])
            with torch.cuda.stream(other):
                torch.cuda._sleep(10**8)
                f.neg_()
            outputs = [a @ shift, b @ shift]
            torch.mm(shift, a, out=c)
            outputs += [c @ shift, d @ shift]
            e.neg_()
            outputs.append(e @ shift)
            stream.wait_stream(other)
            outputs.append(f @ shift)
            result += sum((it[::5].double().cumsum(1) % 1009).sum().item() for it in outputs)
    return result + total(held)


if __name__ == "__main__":
    print("result", globals()[sys.argv[1]](), flush=True)
