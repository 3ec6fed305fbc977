"""Ten sweeps of a five-point stencil over a periodic grid of 2 GiB, in JAX."""

import os
from typing import Any

import jax
import jax.numpy as jnp

from ballast import leave_free
from common import Step, measure, options

ROWS, COLUMNS = 2**15, 2**14
SWEEPS = 10


def initial_grid() -> Any:
    return jnp.sin(jax.lax.iota(jnp.float32, ROWS * COLUMNS)).reshape(ROWS, COLUMNS)


def sweep(_index: Any, grid: Any) -> Any:
    above, below = jnp.roll(grid, 1, axis=0), jnp.roll(grid, -1, axis=0)
    left, right = jnp.roll(grid, 1, axis=1), jnp.roll(grid, -1, axis=1)
    return 0.25 * (above + below + left + right)


def build() -> Step:
    advance = jax.jit(lambda grid: jax.lax.fori_loop(0, SWEEPS, sweep, grid), donate_argnums=0)
    grid = jax.jit(initial_grid)()

    def step() -> float:
        nonlocal grid
        grid = advance(grid)
        return float(grid[5, 5].item())

    return step


def main() -> None:
    arguments = options(__doc__).parse_args()
    # Otherwise JAX's first array takes three quarters of the GPU.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp.ones(8).sum().item()
    leave_free(arguments.free)
    measure(build(), arguments)


if __name__ == "__main__":
    main()
