"""Each estimate's status, and the reason for it."""

from functools import lru_cache

import numpy as np

from softsensor.arrays import Bools
from softsensor.correction.corrector import CLIPPED, CONFIRMED, DECAYED, HELD, Block
from softsensor.correction.learning import Target
from softsensor.events import BAD, UNCERTAIN
from softsensor.signals import health
from softsensor.signals.continuity import GAP, UNSEEN_START, WARMING_UP
from softsensor.wording import listed

NEGATIVE, CLOSE_CALL, UNDEFINED, WORTHLESS, UNHEARD = 128, 256, 512, 1024, 2048
REASONS = {
    UNDEFINED: "a formula or the model has no value for these inputs",
    WORTHLESS: "the other inputs cannot stand in",
    UNHEARD: "nothing has come since we were disconnected, so a change may have been missed",
    UNSEEN_START: "the start of the batch was not seen",
    GAP: "totals span a gap in the readings",
    WARMING_UP: "warming up: lags and windows are not full yet",
    HELD: "a lab result is far from the estimate and is held back",
    DECAYED: "needs retraining: recent lab results are far from the estimates",
    CLIPPED: "the model went outside the physical limits",
    NEGATIVE: "negative, which the target never was in training",
    CLOSE_CALL: "no class stands out",
}


class Judge:
    def __init__(self, channels: list[str], target: Target) -> None:
        self._channels, self._target = channels, target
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
        doubtful = (flags & ~CONFIRMED != 0) | (checked.failed > 0) | (out.unfamiliar & (flags & CONFIRMED == 0))
        if not doubtful.any():
            return
        rows = np.flatnonzero(doubtful)
        out.reason[rows] = [self._reason(int(flags[i]), checked.faults[i].tobytes()) for i in rows]
        bad = flags & (UNDEFINED | WORTHLESS) != 0
        out.status[rows], out.status[bad], out.label[bad] = UNCERTAIN, BAD, ""
        for column in (out.value, out.lower, out.upper, out.raw, out.bias, out.score):
            column[bad] = np.nan

    def _word(self, flags: int, faults: bytes) -> str:
        reasons = []
        for fault in sorted(set(faults) - {health.HEALTHY}, reverse=True):
            if fault >= health.MISSING or not flags & CONFIRMED:
                names = [name for name, own in zip(self._channels, faults, strict=True) if own == fault]
                rebuilt = ", rebuilt from the other inputs" if fault >= health.MISSING and not flags & WORTHLESS else ""
                reasons.append(f"{listed(names, 5)} {health.FAULTS[fault]}{rebuilt}")
        return "; ".join(reasons + [text for flag, text in REASONS.items() if flags & flag])
