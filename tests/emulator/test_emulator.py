"""Correct kernels equal NumPy, and each planted mistake is caught."""

import numpy as np
import pytest

from emulator import KernelError, run_sanitized
from emulator.compiler import PLAIN_FLAGS, compile_kernels
from tests.emulator.planted import SOURCE, planted_runtime

AFFINE = np.dtype([("input", np.uint64), ("count", np.int32), ("slope", np.float64)], align=True)
POISON = 0x7F7F7F7F


@pytest.fixture
def runtime():
    return planted_runtime()


def affine_struct(runtime, values, slope):
    return np.array((runtime.address(values), len(values), slope), AFFINE)[()]


def histogram_arguments():
    random = np.random.default_rng(0)
    bins = random.integers(256, size=5000, dtype=np.uint8)
    return [bins, random.integers(-(2**40), 2**40, 5000), np.int32(5000), np.zeros(256, np.int64)]


def test_a_shared_memory_histogram_equals_numpy(runtime):
    bins, values, _, totals = arguments = histogram_arguments()
    runtime.launch("planted.histogram", (3,), 256, arguments, 2048)
    expected = np.zeros(256, np.int64)
    np.add.at(expected, bins, values)
    np.testing.assert_array_equal(totals, expected)
    assert [launch[:4] for launch in runtime.launches] == [("planted.histogram", (3,), 256, 2048)]


@pytest.mark.parametrize("flags", [(), ("-DEMULATOR_UCONTEXT",)], ids=["native", "ucontext"])
@pytest.mark.parametrize("threads", [32, 96, 1024])
def test_a_block_scan_equals_numpy(threads, flags):
    values = np.random.default_rng(1).integers(-(2**50), 2**50, (2, threads))
    before, totals = np.zeros_like(values), np.zeros(2, np.int64)
    scan = compile_kernels("planted", SOURCE, PLAIN_FLAGS + flags)["scan"]
    scan.run((2, 1, 1), threads, [values, before, totals], dynamic_bytes=0, max_shared_bytes=256, seed=0)
    np.testing.assert_array_equal(before, values.cumsum(axis=1) - values)
    np.testing.assert_array_equal(totals, values.sum(axis=1))


def test_a_struct_passes_by_value_and_nothing_is_fused(runtime):
    values, output = np.random.default_rng(2).normal(size=100), np.zeros(100)
    runtime.launch("planted.affine", (2,), 64, [affine_struct(runtime, values, 1 / 3), output])
    np.testing.assert_array_equal(output, 1 / 3 * values + 0.1)


def test_shuffles_votes_and_counting_barriers(runtime):
    values = np.random.default_rng(3).normal(size=(3, 32))
    values[1], values[2] = abs(values[1]), -abs(values[2])
    moved, votes = np.zeros((3, 32, 5)), np.zeros((96, 6), np.uint32)
    runtime.launch("planted.exchanges", (1,), 96, [values, moved, votes])
    lane = np.arange(32)
    sources = [
        lane // 8 * 8 + 3,
        np.where(lane < 2, lane, lane - 2),
        np.where(lane % 16 < 11, lane + 5, lane),
    ]
    np.testing.assert_array_equal(moved[..., :3], values[:, np.transpose(sources)])
    np.testing.assert_array_equal(moved[..., 3], values[:, lane ^ 9].astype(np.float32))
    assert (moved[..., 4] == values.max(axis=1, keepdims=True)).all()
    by_warp = np.transpose([(values > 0) @ 2**lane, [1, 1, 0], [0, 1, 0]])
    np.testing.assert_array_equal(votes[:, :3], by_warp.repeat(32, axis=0))
    assert (votes[:70, 3:] == [(values.ravel()[:70] > 0).sum(), 1, 0]).all()


def test_intrinsics_give_known_answers(runtime):
    answers = np.zeros(13, np.int64)
    runtime.launch("planted.known_answers", (1,), 32, [answers])
    bits = [0x00552277, 0x30000001, 3, 32, 63, 41, 64]
    assert answers.tolist() == [*bits, 2, 2**63 - 1, -1, 0x3DCCCCCC, 0x3FF00000, 2]


def test_blocks_warps_and_lanes_run_once_each_in_a_seeded_order():
    def arrivals(seed):
        places = np.zeros((24, 8, 32), np.int32)
        planted_runtime(seed=seed).launch("planted.arrivals", (2, 3, 4), 256, [np.zeros(1, np.int32), places])
        return places

    places = arrivals(0)
    np.testing.assert_array_equal(np.sort(places, axis=None), np.arange(places.size))
    assert all((np.diff(places, axis=axis) < 0).any() for axis in range(3))
    assert (places == arrivals(0)).all()
    assert (places != arrivals(1)).any()


@pytest.mark.parametrize(
    ("span", "barrier", "right"), [(32, 0, False), (32, 1, True), (128, 1, False), (128, 2, True)]
)
def test_a_missing_barrier_changes_the_result(runtime, span, barrier, right):
    output = np.zeros(128, np.int32)
    for _ in range(2):  # The second launch must not find the first one's values.
        runtime.launch("planted.mirror", (1,), 128, [output, np.int32(span), np.int32(barrier)])
        assert np.array_equal(output, np.arange(128) ^ (span - 1)) == right


def test_shared_memory_is_poisoned_for_each_block(runtime):
    output = np.zeros(3 * 64 * 2, np.int32)
    runtime.launch("planted.unwritten", (3,), 64, [output, np.int32(3)], 4)
    assert (output == POISON).all()


@pytest.mark.parametrize(("asked", "index"), [(0, 0), (100, 100), (128, 128), (128, 60000)])
def test_dynamic_shared_memory_ends_where_asked(runtime, asked, index):
    with pytest.raises(KernelError, match=f"past the {asked} bytes"):
        runtime.launch("planted.write_dynamic", (1,), 32, [np.int32(index)], asked)
    runtime.launch("planted.write_dynamic", (1,), 32, [np.int32(index)], index + 1)


def test_static_and_dynamic_shared_memory_share_one_limit(runtime):
    arguments = [np.zeros(128, np.int32), np.int32(1), np.int32(2)]
    runtime.launch("planted.mirror", (1,), 128, arguments, 65536 - 512)
    with pytest.raises(KernelError, match="512 static and 65025 dynamic"):
        runtime.launch("planted.mirror", (1,), 128, arguments, 65536 - 511)


@pytest.mark.parametrize(("split", "shuffle"), [(5, 1), (5, 0), (32, 0)])
def test_deadlock_is_reported(runtime, split, shuffle):
    with pytest.raises(KernelError, match="deadlock"):
        runtime.launch("planted.divergent", (1,), 64, [np.int32(split), np.int32(shuffle)])


def test_a_null_pointer_is_an_exception(runtime):
    with pytest.raises(KernelError, match="thread 0: illegal"):
        runtime.launch("planted.affine", (1,), 32, [np.array((0, 1, 1.0), AFFINE)[()], np.zeros(1)])


@pytest.mark.parametrize(
    ("grid", "threads", "shared_bytes", "message"),
    [
        ((0,), 32, 0, "grid"),
        ((1, 65536), 32, 0, "grid"),
        ((1, 1, 1, 1), 32, 0, "grid"),
        ((1,), 48, 0, "multiple of 32"),
        ((1,), 1056, 0, "up to 1024"),
        ((1,), 96, 0, r"__launch_bounds__\(64\)"),
        ((1,), 32, 65537, "limit of 65536"),
    ],
)
def test_launch_limits(runtime, grid, threads, shared_bytes, message):
    values = np.zeros(1)
    with pytest.raises(KernelError, match=message):
        runtime.launch(
            "planted.affine", grid, threads, [affine_struct(runtime, values, 1), values], shared_bytes
        )


@pytest.mark.parametrize(
    ("place", "argument", "message"),
    [
        (2, 5000, "a Python int"),
        (2, 5000.0, "a Python float"),
        (2, np.int64(5000), "int64 scalar"),
        (2, np.array(5000, np.int32), "an array"),
        (1, np.zeros(5000), "array of float64"),
        (1, np.int64(0), "int64 scalar"),
        (1, np.zeros(10000, np.int64)[::2], "not C-contiguous"),
        (3, np.frombuffer(bytes(2048), np.int64), "read-only"),
    ],
)
def test_a_wrong_argument_is_refused(runtime, place, argument, message):
    arguments = histogram_arguments()
    arguments[place] = argument
    with pytest.raises(TypeError, match=f"argument {place} .*{message}"):
        runtime.launch("planted.histogram", (1,), 32, arguments, 2048)


def test_a_wrong_struct_size_or_argument_count_is_refused(runtime):
    unpadded = np.zeros((), "u8, i4, f8")[()]
    with pytest.raises(TypeError, match="20 bytes, not 24"):
        runtime.launch("planted.affine", (1,), 32, [unpadded, np.zeros(1)])
    with pytest.raises(TypeError, match="takes 2 arguments, but got 1"):
        runtime.launch("planted.affine", (1,), 32, [unpadded])


def test_a_replay_sees_new_data_but_refuses_a_new_scalar(runtime):
    values, output, slope = np.ones(4), np.zeros(4), 2.0
    replay = runtime.record(
        lambda: runtime.launch("planted.affine", (1,), 32, [affine_struct(runtime, values, slope), output])
    )
    assert not runtime.launches
    replay()
    values += 1
    replay()
    assert (output == 4.1).all()
    slope = 3.0
    with pytest.raises(KernelError, match="a graph would replay"):
        replay()


SANITIZED_SCRIPT = """
import numpy as np
from tests.emulator.planted import planted_runtime

launch, output = planted_runtime().launch, np.zeros(64, np.int32)
def load_vector(offset):
    launch("planted.load_vector", (1,), 32, [np.ones(32, np.uint8), np.int32(offset), output.view(np.uint32)])
def read_shared(index):
    launch("planted.unwritten", (1,), 32, [output, np.int32(index)], 4)

load_vector(16)
read_shared(3)
print("clean", flush=True)
"""


@pytest.mark.parametrize(
    ("mistake", "report"),
    [
        ("load_vector(32)", "heap-buffer-overflow"),
        ("load_vector(4)", "misaligned address"),
        ("read_shared(4)", "global-buffer-overflow"),
    ],
)
def test_the_sanitizers_catch_a_bad_access(mistake, report):
    result = run_sanitized("-c", SANITIZED_SCRIPT + mistake)
    assert result.stdout == "clean\n", result.stderr
    assert result.returncode != 0
    assert report in result.stderr
