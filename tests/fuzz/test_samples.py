"""A quick form of fuzzing: each sample, as it is and damaged at random. The targets assert."""

import random

import pytest

from tests.fuzz.targets import SAMPLES


@pytest.mark.parametrize("target", SAMPLES, ids=lambda target: target.__name__)
def test_no_damage_makes_a_parser_raise(target):
    dice = random.Random(0)
    for sample in SAMPLES[target]:
        assert target(sample) is None
        for _ in range(300):
            start = dice.randrange(len(sample))
            inserted = dice.choice([b"", dice.randbytes(1), sample[start // 2 : start] * 9])
            assert target(sample[:start] + inserted + sample[start + dice.randrange(4) :]) is None
