"""A compiled program's way to the monitor and back, with the small unit's simulation in the place of the tile."""

from types import SimpleNamespace

import numpy as np
import pytest

from isamine.backends.codegen.manifest import Manifest
from isamine.backends.isel import patterns
from isamine.platforms.tenstorrent import monitor
from isamine.platforms.tenstorrent.codegen.generator import RawGenerator
from isamine.verify.devices import DeviceFault

LENGTH, STRIDE = 11, 16
"""The words of each array, and those from its start to the next one's."""


@pytest.fixture
def run(unit, written, simulate, mapping):
    """Adds two arrays into a fourth. The word at `stray`, counted from the first argument, is changed as well."""
    text = mapping("%r = arith.addi %a, %b : i32", "i32", LENGTH)
    call, path = simulate(written(text)), written(text, ".o")

    def run(arrays, stray=None):
        def tile(steps, jobs):
            at, after = monitor.MonitorStep(*steps[-1]).at, jobs.copy()
            call([after[0, at + n * STRIDE :][:LENGTH] for n in range(4)])
            if stray is not None:
                after[0, at + stray] ^= 1
            return after

        def answer(instruction, rows):
            image = monitor.load(instruction.probe.image.read_bytes())
            return np.frombuffer(monitor.run(image, tile, rows.tobytes(), 1), np.uint8)[None]

        runner = RawGenerator(patterns.read(unit)).load(path, Manifest.find(path).entries, SimpleNamespace(run=answer))
        runner(0, arrays)

    return run


def test_the_outputs_come_back_and_the_inputs_stay(run):
    given = np.arange(4 * LENGTH, dtype=np.int32).reshape(4, LENGTH)
    run(list(arrays := given.copy()))
    assert (arrays[:3] == given[:3]).all() and (arrays[3] == given[0] + given[1]).all()


@pytest.mark.parametrize("stray", [-1, 0, 3 * STRIDE + LENGTH, 4 * STRIDE], ids=["before", "input", "padding", "after"])
def test_a_write_outside_the_outputs_is_a_fault(run, stray):
    arrays = np.ones((4, LENGTH), np.int32)
    with pytest.raises(DeviceFault, match="wrote outside its outputs"):
        run(list(arrays), stray)
    assert (arrays == 1).all()
