"""The launcher and its watchdog, against a stand-in for HIP's runtime."""

import json
from importlib.util import find_spec

import pytest

from isamine.platforms.gpu import launcher
from isamine.platforms.gpu.driver import LAUNCHER
from isamine.verify.portable import Absent, Fault, ProbeCall
from isamine.verify.portable.worker import Worker

from probing import reach

SETTINGS = {"driver": "gpu", "architecture": "gfx1201"}


def test_a_card_of_another_architecture_is_refused(stand_in, monkeypatch):
    monkeypatch.setenv("STAND_IN_CARD", "gfx1100")
    with pytest.raises(Absent, match=r"needs gfx1201, but .* is gfx1100"):
        Worker(SETTINGS, 5, *LAUNCHER).open()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("fail", "hipErrorLaunchFailure"), ("crash", "Memory access fault"), ("hang", "did not answer in")],
)
def test_a_fault_costs_one_probe_and_the_card_is_opened_again(stand_in, monkeypatch, asking, entry, fault, reason):
    (instruction,) = reach(asking("r9700", [entry("S_NOT_B32", "D0.b32 = ~S0.b32")], probes=True))
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    worker = Worker(SETTINGS, 1 if fault == "hang" else 60, *LAUNCHER)
    with pytest.raises(Fault, match=reason):
        worker.run(instruction.probe.image.read_bytes(), ProbeCall(0, 1, 4), bytes(4))
    assert worker.open().evidence == "none"
    worker.close()


def test_devices_names_what_it_finds_and_what_to_install(stand_in, command):
    found, missing = json.loads(command("devices", "r9700", "mi350", "--json").stdout)
    assert (found["device"], found["evidence"]) == ("Stand-in on an emulator (gfx1201), driver 0", "none")
    assert missing["device"] is None
    assert "needs gfx950" in missing["absence"]


@pytest.mark.parametrize(("package", "runtime"), [("hip", launcher._Hip), ("cuda", launcher._Cuda)])
def test_the_real_bindings_take_the_arguments_that_the_launcher_gives(package, runtime):
    """With no driver installed, a binding converts its arguments and only then fails to find its library."""
    if find_spec(package) is None:
        pytest.skip(f"needs {runtime.package}")
    try:
        real = runtime()
        real.count()
    except Absent:
        pytest.skip(f"needs {runtime.package}")
    except (Fault, RuntimeError):
        pass
    else:
        pytest.skip("a card is here, and made-up handles must not reach it")
    calls = []

    def call(name, *arguments):
        with pytest.raises((Fault, RuntimeError)):
            runtime.call(real, name, *arguments)
        calls.append(name)
        return (0,)

    real.call = call
    card = object.__new__(launcher.Card)
    card.runtime, card.lanes, card.modules = real, 32, {}
    real.use(0)
    card.run(b"image", ProbeCall(0, 1, 4), bytes(4))
    assert {"load", "kernel", "allocate", "send", "wait", "fetch", "free"} < set(calls)
