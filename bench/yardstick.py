"""Says whether answers are wrong, with NumPy alone. It shares nothing with Deputy's own checks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .models import Array

MOST_CHANNELS = 128  # A longer axis is taken for places or for a vocabulary.
FEWEST_VALUES = 64  # Fewer cannot tell an error from luck.
OVER_FLOOR = 1.3
MOST_BUDGET = 0.35
CLEAR = 4  # A decision counts if its margin is this many times the noise.


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values)))) if values.size else 0.0


@dataclass
class Output:
    """One output, dequantised. The first axis of each array counts the samples."""

    wanted: Array
    other: Array  # From the host's other kernels. Its distance from `wanted` is the noise floor.
    step: float  # Of its quantisation, or 0.
    budget: float
    is_integer: bool = False

    def parts(self) -> Iterator[tuple[str, Array]]:
        """The whole, and along each short axis, the channels of each order of magnitude."""
        yield "the whole", np.ones(self.wanted.shape, bool)
        for axis, length in list(enumerate(self.wanted.shape))[1:]:
            if not 1 < length <= MOST_CHANNELS or self.wanted.size < FEWEST_VALUES * length:
                continue
            others = tuple(a for a in range(self.wanted.ndim) if a != axis)
            sizes = np.sqrt(np.mean(np.square(self.wanted), others, keepdims=True))
            decades = np.floor(np.log10(np.maximum(sizes / max(sizes.max(), 1e-30), 1e-4)))
            for decade in np.unique(decades):
                name = f"the channels near 1e{decade:.0f} of the largest on axis {axis - 1}"
                yield name, np.broadcast_to(decades == decade, self.wanted.shape)

    def _over_budget(self, got: Array) -> Iterator[str]:
        for name, part in self.parts():
            size = _rms(self.wanted[part])
            error, floor = (_rms((x - self.wanted)[part]) for x in (got, self.other))
            allowed = max(self.budget * size, min(OVER_FLOOR * floor, MOST_BUDGET * size))
            if error > max(allowed, floor, self.step, 1e-6):
                yield f"{name}: off by {error / max(size, 1e-30):.2%}"

    def _changed_decisions(self, got: Array) -> Iterator[str]:
        floor = float(np.abs(self.other - self.wanted).max())
        margin = CLEAR * max(floor, self.step, self.budget * float(np.abs(self.wanted).max()))
        if self.wanted.ndim > 1 and self.wanted.shape[-1] > 1:
            best = np.take_along_axis(self.wanted, got.argmax(-1)[..., None], -1)[..., 0]
            if changed := int(np.sum(self.wanted.max(-1) - best > margin)):
                yield f"{changed} top classes change"
        if self.wanted.min() >= 0 and self.wanted.max() <= 1:
            crossed = (got > 0.5) != (self.wanted > 0.5)
            if changed := int(np.sum(crossed & (np.abs(self.wanted - 0.5) > margin))):
                yield f"{changed} scores cross 0.5"

    def complaints(self, got: Array) -> list[str]:
        if got.shape != self.wanted.shape:
            return ["its shape differs"]
        if not np.array_equal(np.isfinite(got), np.isfinite(self.wanted)):
            return ["it is not finite"]
        if self.is_integer:
            share, floor = (float(np.mean(x != self.wanted)) for x in (got, self.other))
            is_over = share > self.budget + OVER_FLOOR * floor
            return [f"{share:.2%} of its choices change"] if is_over else []
        return [*self._changed_decisions(got), *self._over_budget(got)]
