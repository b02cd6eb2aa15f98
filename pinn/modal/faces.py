"""TEMP"""

import numpy as np

from ..local.forms import combined
from ..local.weak import inverse_of, times


def face_slopes(self, sides, held):
    if self.goes_on(sides):
        return self._continuity(sides, [self._traces(side, False) for side in sides])[1]
    return self.conditions(sides, held)[1]


def face_tests(self, sides, held):
    traces = [self._traces(side, len(sides) == 1) for side in sides]
    lifts, tests = zip(*map(self._defects, sides, traces), strict=True)
    slopes = face_slopes(self, sides, held)
    by_defect = [
        times(own[:, :, self.corrected(side)], lift).reshape(*own.shape[:2], -1)
        for side, own, lift in zip(sides, slopes, lifts, strict=True)
    ]
    inverse = -inverse_of(np.concatenate(by_defect, axis=2))
    return [
        combined(own.mT, test)
        for own, test in zip(np.split(inverse, [tests[0].shape[1]], axis=1), tests)
    ]
