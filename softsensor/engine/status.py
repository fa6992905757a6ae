"""Each estimate's status, and the reason for it."""

from functools import lru_cache

import numpy as np

from softsensor.arrays import Bools
from softsensor.correction.corrector import Block
from softsensor.correction.learning import Target
from softsensor.events import BAD, UNCERTAIN
from softsensor.signals import health
from softsensor.signals.flags import CLOSE_CALL, CONFIRMED, DOUBTED_TOTALS, NEGATIVE, REASONS, UNDEFINED, WORTHLESS
from softsensor.wording import listed


class Judge:
    def __init__(self, channels: list[str], features: list[str], target: Target) -> None:
        self._channels, self._features, self._target = channels, features, target
        self._reason = lru_cache(1024)(self._word)

    def worthless(self, checked: health.Checked) -> Bools:
        """Most inputs have failed, or rebuilding them costs as much as knowing nothing."""
        return (2 * checked.failed > len(self._channels)) | (checked.doubt > self._target.deviation**2)

    def __call__(self, block: Block) -> None:
        out, flags, checked = block.estimates, block.flags, block.checked
        worthless = self.worthless(checked)
        flags |= np.where(worthless, WORTHLESS, UNDEFINED * ~np.isfinite(out.raw + out.bias))
        flags |= CLOSE_CALL * (out.score < 0.5)
        if self._target.lowest >= 0:
            flags |= NEGATIVE * (out.value < 0)
        confirmed = flags & CONFIRMED != 0
        flags[confirmed] &= ~DOUBTED_TOTALS
        unfamiliar = out.unfamiliar & ~confirmed
        block.stray[unfamiliar] = -1  # naming the inputs says more
        doubtful = (flags & ~CONFIRMED != 0) | (checked.failed > 0) | unfamiliar | (block.stray >= 0)
        if not doubtful.any():
            return
        rows = np.flatnonzero(doubtful)
        out.reason[rows] = [self._reason(int(flags[i]), checked.faults[i].tobytes(), int(block.stray[i])) for i in rows]
        bad = flags & (UNDEFINED | WORTHLESS) != 0
        out.status[rows], out.status[bad], out.label[bad] = UNCERTAIN, BAD, ""
        for column in (out.value, out.lower, out.upper, out.raw, out.bias, out.score):
            column[bad] = np.nan

    def _word(self, flags: int, faults: bytes, stray: int) -> str:
        reasons = []
        for fault in sorted(set(faults) - {health.HEALTHY}, reverse=True):
            if fault >= health.MISSING or not flags & CONFIRMED:
                names = [name for name, own in zip(self._channels, faults, strict=True) if own == fault]
                rebuilt = ", rebuilt from the other inputs" if fault >= health.MISSING and not flags & WORTHLESS else ""
                reasons.append(f"{listed(names, 5)} {health.FAULTS[fault]}{rebuilt}")
        if stray >= 0:
            reasons.append(f"{self._features[stray]} outside the training range")
        return "; ".join(reasons + [text for flag, text in REASONS.items() if flags & flag])
