"""The tracer's counts equal known answers, and it finds exactly the races that are planted."""

import itertools
import random

import numpy as np
import pytest

from emulator import KernelError
from emulator.tracer import TracingRuntime
from tests.emulator.planted import planted_runtime

LOAD, STORE, ADD, LOAD_PAIR, STORE_PAIR, STORE_BYTE, SYNC_BLOCK, SYNC_WARP, SHUFFLE = range(9)
WIDTHS = {LOAD: 4, STORE: 4, ADD: 4, LOAD_PAIR: 8, STORE_PAIR: 8, STORE_BYTE: 1}


@pytest.fixture
def runtime():
    return planted_runtime(TracingRuntime)


@pytest.mark.parametrize(
    ("width", "stride", "sectors", "wavefronts", "conflicts"),
    [
        (4, 1, 4, 2, 0),
        (4, 0, 1, 2, 0),
        (4, 2, 8, 4, 2),
        (4, 32, 32, 64, 62),
        (4, 33, 32, 2, 0),
        (1, 1, 1, 2, 0),
        (1, 8, 8, 4, 2),
        (8, 1, 8, 4, 0),
        (8, 2, 16, 8, 4),
        (16, 1, 16, 8, 0),
        (16, 8, 32, 64, 56),
    ],
)
def test_a_strided_copy_through_shared_memory(runtime, width, stride, sectors, wavefronts, conflicts):
    """Each of three warps loads from global memory, stores and loads in shared memory, and stores."""
    source, target = np.zeros((2, 8192), np.uint8)
    runtime.launch("planted.strided", (3,), 32, [source, target, np.int32(width), np.int32(stride)], 8192)
    (traffic,) = runtime.traffic
    assert traffic.distinct == {0: 32 * sectors, 1: 32 * width}
    assert traffic.requested == {0: 3 * 32 * sectors, 1: 3 * 32 * width}
    assert traffic.plain == (3 * 2, 3 * wavefronts, 3 * conflicts)
    assert traffic.atomic == (0, 0, 0)


@pytest.mark.parametrize(
    ("words", "wavefronts"), [(np.arange(32), 1 + 1), (np.zeros(32), 32 + 16), (2 * np.arange(32), 2 + 1)]
)
def test_atomics_take_turns_at_a_bank_and_both_read_and_write(runtime, words, wavefronts):
    """The upper half of the warp adds twice."""
    runtime.launch("planted.tally", (1,), 32, [words.astype(np.int32), np.zeros(1, np.int32)], 256)
    assert runtime.traffic[0].atomic == (2, wavefronts, wavefronts - 2)
    assert runtime.traffic[0].distinct == {0: 128, 1: 64}


def test_an_array_behind_a_struct_is_named_by_its_member(runtime):
    values = np.zeros(100)
    line = np.array((runtime.address(values), 50, 1.0), np.dtype("u8, i4, f8", align=True))[()]
    runtime.launch("planted.affine", (2,), 64, [line, np.zeros(100)])
    assert runtime.traffic[0].distinct == {"f0": 416, 1: 416}


def play(runtime, steps):
    arguments = [np.array(steps, np.int32), np.int32(len(steps)), np.zeros(1, np.int32)]
    runtime.launch("planted.scripted", (2,), 64, arguments)


def has_race(steps):
    """The definition, pair by pair."""
    for (start, first), (end, second) in itertools.combinations(enumerate(steps), 2):
        actions, between = {first[1], second[1]}, {step[1] for step in steps[start:end]}
        if first[0] == second[0] or not actions <= set(WIDTHS) or actions <= {LOAD, LOAD_PAIR}:
            continue
        overlaps = first[2] < second[2] + WIDTHS[second[1]] and second[2] < first[2] + WIDTHS[first[1]]
        is_ordered = SYNC_BLOCK in between or (SYNC_WARP in between and first[0] // 32 == second[0] // 32)
        if overlaps and not is_ordered and actions != {ADD}:
            return True
    return False


def test_a_race_names_both_lines(runtime):
    with pytest.raises(KernelError, match=r"scripted: a race .*== STORE\).* and .*== ADD\)"):
        play(runtime, [(3, STORE, 4), (0, SHUFFLE, 0), (4, ADD, 4)])


def test_drawn_scripts_race_exactly_when_the_definition_says(runtime, monkeypatch):
    monkeypatch.setattr("emulator.compiler.Kernel.line_at", lambda *_: "")
    draw, verdicts = random.Random(0), []
    for _ in range(1500):
        actions = draw.choices(range(9), k=draw.randint(2, 7))
        steps = [
            (draw.choice([0, 1, 2, 40]), act, draw.randrange(0, 8, WIDTHS.get(act, 1))) for act in actions
        ]
        verdicts.append(has_race(steps))
        if verdicts[-1]:
            with pytest.raises(KernelError, match="a race"):
                play(runtime, steps)
        else:
            play(runtime, steps)
    assert 0.3 < np.mean(verdicts) < 0.7
