"""How a picture's pixels become a model's numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armpy.prediction.errors import OptionError
from armpy.value import Array


class Normalization(NamedTuple):
    """The model gets (pixel / 255 - mean) / std, with one number for all channels or one for each."""

    name: str
    mean: Sequence[float]
    std: Sequence[float]

    @classmethod
    def spanning(cls, low: float, high: float) -> Normalization:
        return cls(f"{low:.3g} to {high:.3g}", (low / (low - high),), (1 / (high - low),))

    @classmethod
    def stated(cls, mean: Sequence[float], std: Sequence[float], white: float) -> Normalization:
        """From a model's own figures, for pixels that go up to `white`. A usual one keeps its name."""
        if not (mean and std and all(map(math.isfinite, [*mean, *std])) and all(std)):
            raise ValueError("its mean and deviation do not give finite pixels")
        found = cls("its own", tuple(x / white for x in mean), tuple(x / white for x in std))
        if not found.suits(3):
            return found
        return next((each for each in NORMALIZATIONS.values() if np.allclose(each.ends(), found.ends(), 1e-3)), found)

    def suits(self, channels: int) -> bool:
        return {len(self.mean), len(self.std)} <= {1, channels}

    def apply(self, pixels: Array) -> Array:
        if not self.suits(channels := pixels.shape[-1]):
            raise OptionError(f"the {self.name} normalization does not fit a picture with {channels} channels")
        return np.asarray((pixels / 255 - self.mean) / self.std)

    def undo(self, numbers: Array) -> Array:
        return np.asarray((numbers * self.std + self.mean) * 255)

    def ends(self, channels: int = 3) -> Array:
        """What black and white become."""
        return self.apply(np.array([[0] * channels, [255] * channels]))

    def misfit(self, low: float, high: float) -> float:
        """How far its results' range is from this one, as a share of their size."""
        ends = self.ends()
        return float((abs(ends.min() - low) + abs(ends.max() - high)) / np.ptp(ends))


NORMALIZATIONS = {
    normalization.name: normalization
    for normalization in (
        Normalization("imagenet", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        Normalization("unit", (0,), (1,)),
        Normalization("signed", (0.5,), (0.5,)),
        Normalization("raw", (0,), (1 / 255,)),
    )
}


def usual_normalizations(channels: int) -> list[Normalization]:
    return [each for each in NORMALIZATIONS.values() if each.suits(channels)]
