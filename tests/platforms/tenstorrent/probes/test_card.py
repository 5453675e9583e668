"""The launcher's path to a card, against a mock of tt-umd. No card has run it."""

import json
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

from isamine.corpora.target import load
from isamine.platforms.tenstorrent import launcher, monitor
from isamine.verify.portable import Absent, Fault, ProbeCall

SETTINGS = load("blackhole").device
ORIGIN, RESET, ALL_HELD = 0x10000, 0xFFB121B0, 0x47800
COLUMN = monitor.Column(2, 32, 1, 0xFFFFFFFF)
IMAGE = monitor.Image(ORIGIN, "13000000", monitor.ProbePlan([0, 0, 0], [], [COLUMN], [COLUMN], [], []), [])


@pytest.fixture
def card(monkeypatch, tmp_path):
    """A card whose monitor finishes at once, and leaves the rows as they are."""
    module, memory = MagicMock(), bytearray(1 << 20)
    device = module.TTDevice.create.return_value
    module.PCIDevice.enumerate_devices.return_value = [4]
    device.get_arch().name, device.get_board_type().name = "BLACKHOLE", "P150"
    device.get_soc_descriptor().get_cores.return_value = [SimpleNamespace(x=1, y=2), SimpleNamespace(x=2, y=2)]
    device.noc_write.side_effect = lambda x, y, at, data: memory.__setitem__(slice(at, at + len(data)), data)
    device.noc_read.side_effect = lambda x, y, at, size: bytes(memory[at : at + size])
    device.noc_read32.return_value = 0
    device.reset_mock()
    monkeypatch.setitem(sys.modules, "tt_umd", module)
    monkeypatch.delenv(launcher.SIMULATOR, raising=False)
    monkeypatch.setattr(launcher, "version", lambda name: "0")
    monkeypatch.setattr(launcher.tempfile, "gettempdir", lambda: tmp_path)
    monkeypatch.setattr(launcher.time, "sleep", lambda seconds: None)
    return module, device


def run(rows=b"abcdefgh"):
    return launcher.start(SETTINGS).run(json.dumps(IMAGE).encode(), ProbeCall(0, len(rows) // 4, 4), rows)


def resets(device):
    return [call.args[3] for call in device.noc_write32.call_args_list if call.args[2] == RESET]


def test_it_touches_one_tile_and_leaves_it_reset(card):
    module, device = card
    rows = np.arange(100_000, dtype="<u4").tobytes()
    assert run(rows) == rows
    module.TTDevice.create.assert_called_once_with(4)
    accesses = [call for call in device.method_calls if call[0].startswith("noc_")]
    assert {call.args[:2] for call in accesses} == {(1, 2)}
    assert all(ORIGIN <= call.args[2] < 0x180000 or call.args[2] >> 12 == 0xFFB12 for call in accesses)
    assert resets(device) == [0xFFFFFF, ALL_HELD, 0x45800, 0xFFFFFF, ALL_HELD]


def test_a_hung_probe_is_a_fault_and_the_tile_is_reset(card):
    card[1].noc_read32.return_value = 2
    with pytest.raises(Fault, match="hung"):
        run()
    assert resets(card[1])[-1] == ALL_HELD


def test_a_kernel_that_has_started_may_take_longer_than_a_probe_but_not_for_ever(card, monkeypatch):
    answers = iter([0, 0, *[monitor.BUSY] * 5000, 0])
    card[1].noc_read32.side_effect = lambda *place: next(answers, monitor.BUSY)
    assert run() == b"abcdefgh"
    monkeypatch.setattr(launcher, "_KERNEL", 0)
    with pytest.raises(Fault, match="stopped after 0 s"):
        run()
    assert resets(card[1])[-1] == ALL_HELD


def test_another_architecture_is_refused_before_anything_is_written(card):
    card[1].get_arch().name = "WORMHOLE_B0"
    with pytest.raises(Absent, match="WORMHOLE_B0"):
        run()
    assert {call[0] for call in card[1].method_calls} == {"get_arch"}


@pytest.mark.parametrize(("name", "message"), [("missing.so", "not a library"), ("lib.so", "soc_descriptor")])
def test_a_simulator_that_is_badly_set_up_says_what_is_wrong(card, monkeypatch, tmp_path, name, message):
    (tmp_path / "lib.so").touch()
    monkeypatch.setenv(launcher.SIMULATOR, str(tmp_path / name))
    with pytest.raises(Absent, match=message):
        run()


def test_every_call_is_one_that_tt_umd_has(request):
    real = pytest.importorskip("tt_umd")
    _, device = request.getfixturevalue("card")
    run()
    called = {call[0] for call in device.method_calls}
    assert called == {"get_arch", "set_power_state", "init_tt_device", "get_board_type", "get_soc_descriptor"} | {
        f"noc_{access}" for access in ("read", "read32", "write", "write32")
    }
    assert all(hasattr(real.TTDevice, name) for name in called)
    assert real.TTDevice.PowerState.BUSY.name == "BUSY"
    assert getattr(real.ARCH, SETTINGS["arch"]).name == SETTINGS["arch"]
