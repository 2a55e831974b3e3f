"""R's random numbers: the draws that follow `set.seed`."""

import copy
import secrets
from collections.abc import MutableSequence, Sequence
from typing import Any, Self

import numpy as np

from relimp_port.arrays import IntArray
from relimp_port.choices import SampleKind, list_choices
from relimp_port.errors import RelimpError, validate_choice, validate_integer
lazy from relimp_port.kernels.compiler import compile_kernel

type Seed = int | RandomStream | np.random.Generator | None

_MAX_SEED = 2**31 - 1
_KEY_LENGTH = 624
# Below this size, the interpreter finishes a shuffle before numba has started.
_MIN_COMPILED_SIZE = 2_000
_MAX_OUTPUTS_PER_CALL = 1 << 16
# R iterates x -> 69069 x + 1 (mod 2³²) from the seed, drops 51 values, and keeps 624.
_POWERS = np.cumulative_prod(
    np.full(51 + _KEY_LENGTH, 69069), dtype=np.uint32, include_initial=True
)
_SEED_FACTORS, _SEED_OFFSETS = _POWERS[52:], np.cumsum(_POWERS, dtype=np.uint32)[51:-1]
# The first entry of `.Random.seed` is generator + 100 * normal kind + 10000 * sample kind.
_MERSENNE_TWISTER_CODE = 3


def _shuffle_pools(
    outputs: Sequence[int],
    pools: MutableSequence[int],
    size: int,
    pick_count: int,
    is_rounding: bool,
) -> tuple[int, int]:
    """Move R's picks to the end of each pool of `size` items, in reverse order.

    Resume after `pick_count` picks. Return the picks made and the `outputs` used.
    """
    used_count = 0
    while pick_count < len(pools):
        start, bit_count = pick_count - pick_count % size, 32
        for remaining in range(size - pick_count % size, 0, -1):
            while bit_count and remaining <= 1 << (bit_count - 1):
                bit_count -= 1
            word_count, index = 1 if is_rounding else bit_count // 16 + 1, remaining
            while index >= remaining:
                if used_count + word_count > len(outputs):
                    return pick_count, used_count
                index = outputs[used_count] * (remaining if is_rounding else 1 << 16) >> 32
                for word in range(1, word_count):
                    index = index << 16 | outputs[used_count + word] >> 16
                index &= (1 << bit_count) - 1
                used_count += word_count
            picked, last = start + index, start + remaining - 1
            pools[picked], pools[last] = pools[last], pools[picked]
            pick_count += 1
    return pick_count, used_count


class RandomStream:
    """R's generator after `set.seed(seed)`. Pass one as `seed` to continue across calls.

    Parameters
    ----------
    seed : int, optional
        Drawn at random, and kept as `seed`, if you give none.
    sample_kind : {"Rejection", "Rounding"}
        "Rounding" is the sampler of R before 3.6.
    skip : int
        The number of uniform draws to discard first.

    Examples
    --------
    >>> import relimp_port as rp
    >>> (rp.RandomStream(1).permutation(5) + 1).tolist()  # set.seed(1); sample(5)
    [1, 4, 3, 5, 2]
    """

    def __init__(
        self, seed: int | None = None, sample_kind: SampleKind = "Rejection", skip: int = 0
    ) -> None:
        self.seed: int | None = (number := resolve_seed(seed))
        self.sample_kind = validate_choice("sample_kind", sample_kind, list_choices(SampleKind))
        self.draw_count = validate_integer("skip", skip, 0, 10**11)
        self._bits = np.random.MT19937(0)
        self._set_state(_SEED_FACTORS * np.uint32(number % 2**32) + _SEED_OFFSETS, _KEY_LENGTH)
        self._bits.random_raw(self.draw_count, output=False)

    @classmethod
    def from_r_state(cls, random_seed: Sequence[int]) -> Self:
        """Continue from the integer vector `.Random.seed` of R's Mersenne-Twister."""
        state = np.asarray(random_seed, dtype=np.int64)
        if state.shape != (_KEY_LENGTH + 2,) or state[0] % 100 != _MERSENNE_TWISTER_CODE:
            raise RelimpError(
                "`random_seed` must be the 626 integers of R's .Random.seed for the "
                f"Mersenne-Twister; got {state.size:,} that start with {state.ravel()[:1]}."
            )
        stream = cls(0, "Rejection" if state[0] // 10000 else "Rounding")
        stream.seed = None
        stream._set_state(state[2:].astype(np.uint32), int(state[1]))
        return stream

    def __repr__(self) -> str:
        if self.seed is None:
            return "RandomStream.from_r_state(...)"
        skip = f", skip={self.draw_count}" if self.draw_count else ""
        return f"RandomStream({self.seed}, {self.sample_kind!r}{skip})"

    def _set_state(self, key: Any, position: int) -> None:
        self._bits.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": position}}

    def _draw_outputs(self, count: int) -> IntArray:
        self.draw_count += count
        return self._bits.random_raw(count).view(np.int64)

    def draw_indices(self, size: int, count: int) -> IntArray:
        """Draw as `sample(size, count, replace = TRUE) - 1`."""
        if self.sample_kind == "Rounding":
            return self._draw_outputs(count) * size >> 32
        bit_count = (size - 1).bit_length()
        word_count, accepted = bit_count // 16 + 1, [np.zeros(0, np.int64)]
        while count:  # Drawing only the shortfall keeps the state equal to R's.
            words = self._draw_outputs(count * word_count)
            words >>= 16
            values = words[::word_count]
            for word in range(1, word_count):
                values = values << 16 | words[word::word_count]
            values &= (1 << bit_count) - 1
            accepted.append(values.compress(values < size))
            count -= len(accepted[-1])
        return np.concatenate(accepted)

    def draw_permutations(self, size: int, count: int) -> IntArray:
        """Draw as `count` calls of `sample(size) - 1`, one in each row."""
        is_compiled, is_rounding = (
            size * count >= _MIN_COMPILED_SIZE,
            self.sample_kind == "Rounding",
        )
        shuffle_pools = compile_kernel(_shuffle_pools) if is_compiled else _shuffle_pools
        pools: Any = np.tile(np.arange(size), count) if is_compiled else list(range(size)) * count
        pick_count = 0
        unused: IntArray = np.zeros(0, np.int64)
        while pick_count < len(pools):  # Each pick uses an output, so none is drawn in excess.
            outputs = self._draw_outputs(min(len(pools) - pick_count, _MAX_OUTPUTS_PER_CALL))
            outputs = np.concatenate([unused, outputs]) if len(unused) else outputs
            words: Any = outputs if is_compiled else outputs.tolist()
            pick_count, used_count = shuffle_pools(words, pools, size, pick_count, is_rounding)
            unused = outputs[used_count:]
        return np.asarray(pools, dtype=np.int64).reshape(count, size)[:, ::-1]

    def permutation(self, size: int) -> IntArray:
        """Draw as `sample(size) - 1`."""
        return self.draw_permutations(size, 1).ravel()


class SeedRecord:
    """The state of a stream at the start of a call, so that the result can reproduce it."""

    def __init__(self, stream: RandomStream) -> None:
        is_fresh = not stream.draw_count and stream.seed is not None
        self.number = stream.seed if is_fresh else None
        is_number_enough = is_fresh and stream.sample_kind == "Rejection"
        self._stream = None if is_number_enough else copy.deepcopy(stream)

    def get_seed(self) -> int | RandomStream:
        """Return the value of `seed` that repeats the call."""
        if self._stream is not None:
            return copy.deepcopy(self._stream)
        assert self.number is not None
        return self.number

    def derive_number(self) -> int:
        """Return a seed for the draws that R has no counterpart of."""
        return resolve_seed(self.get_seed()) if self.number is None else self.number

    def format_seed(self) -> int | str:
        return repr(self._stream) if self.number is None else self.number


def validate_seed(seed: Seed) -> None:
    if not (seed is None or isinstance(seed, RandomStream | np.random.Generator)):
        validate_integer("seed", seed, -_MAX_SEED, _MAX_SEED)


def resolve_seed(seed: Seed) -> int:
    """Return `seed` as an integer. A stream or a generator draws one, and so advances."""
    validate_seed(seed)
    if isinstance(seed, RandomStream):
        return int(seed.draw_indices(_MAX_SEED, 1)[0])
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(_MAX_SEED))
    return secrets.randbelow(_MAX_SEED) if seed is None else int(seed)


def resolve_random_stream(seed: Seed) -> RandomStream:
    return seed if isinstance(seed, RandomStream) else RandomStream(resolve_seed(seed))


def create_generator(seed: int, *spawn_key: int) -> np.random.Generator:
    """Return a NumPy generator. Each `spawn_key` selects an independent stream."""
    return np.random.default_rng(np.random.SeedSequence(seed % 2**32, spawn_key=spawn_key))
