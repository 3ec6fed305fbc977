"""C = 0.4 C + 0.8 A B in f32 with CuPy, the GEMM of Theano's check_blas. C is allocated first."""

import cupy
import cupy.cublas

from ballast import leave_free
from common import Step, measure, options


def build(n: int) -> Step:
    c = cupy.full((n, n), 1.0, dtype="f4", order="F")
    a = cupy.full((n, n), 0.5, dtype="f4", order="F")
    b = cupy.full((n, n), 0.25, dtype="f4", order="F")

    def step() -> float:
        cupy.cublas.gemm("N", "N", a, b, out=c, alpha=0.8, beta=0.4)
        return float(c[-1, -1].item())

    return step


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--n", type=int, default=16384, help="the side (default: %(default)s)")
    arguments = parser.parse_args()
    # The context and the cuBLAS handle come before the ballast.
    small = cupy.ones((8, 8), dtype="f4")
    (small @ small).sum().item()
    leave_free(arguments.free)
    measure(build(arguments.n), arguments)


if __name__ == "__main__":
    main()
