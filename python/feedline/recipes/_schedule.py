"""The learning rate as a function of the step, so that there is no scheduler to save."""

import math

SCHEDULES = ("cosine", "step", "constant")
_WARM_UP = 0.05


def factor(schedule: str, step: int, steps: int) -> float:
    """The multiplier of the peak learning rate at `step` of a run of `steps`."""
    if schedule == "step":
        return float(0.1 ** (3 * step // steps))
    if schedule == "cosine":
        return min(1, (step + 1) / (_WARM_UP * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
    return 1.0
