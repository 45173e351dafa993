"""A hash of rows in 64-bit integer arithmetic, which gives the same result on every device and in ONNX."""

import torch
from torch import Tensor

# Part of the stored format: the outputs of stored models depend on these, so they must never change.
# A prime whose square fits in int64. It is 2 modulo 3, so cubing permutes the residues.
MODULUS = 2_147_483_579
INCREMENT = 1_327_217_885
COARSE_SCALE = 2.0**24
FINE_SCALE = 2.0**61
MAX_SCALED_KEY = 2.0**61


def hash_rows(keys: Tensor) -> Tensor:
    """Hash `keys`, shape (K, N), to integers in [0, MODULUS), shape (N,); NaN is hashed like 0."""
    # Rounding to single precision makes a file's float32 values and their float64 copy agree.
    keys = keys.float().double()
    keys = keys.where(keys == keys, 0.0)
    # No single scale resolves both a probability of 1e-12 and an event number.
    coarse, fine = (
        (keys * scale).clamp(-MAX_SCALED_KEY, MAX_SCALED_KEY).long() for scale in (COARSE_SCALE, FINE_SCALE)
    )
    integers = coarse + fine
    state = _permute_state(integers[0])
    for index in range(1, len(integers)):
        state = _permute_state(state + integers[index])
    return state


def hash_to_unit_interval(keys: Tensor, stream_count: int) -> Tensor:
    """Hash `keys`, shape (K, N), to independent uniform values in (0, 1), shape (stream_count, N)."""
    offsets = INCREMENT * torch.arange(stream_count, device=keys.device)[:, None]
    return (_permute_state(hash_rows(keys) + offsets).double() + 0.5) / MODULUS


def _permute_state(state: Tensor) -> Tensor:
    state = (state + INCREMENT) % MODULUS
    return state * state % MODULUS * state % MODULUS
