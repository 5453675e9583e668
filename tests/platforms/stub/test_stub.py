"""A processor with no assembler is verified through a debug stub, from a target file that `init` writes."""

import re
import shutil
import socket
import struct
import threading

import pytest

import isamine
from isamine.corpora import target
from isamine.verify.devices import DeviceFault, stub
from isamine.verify.elf import ElfFormat, Segment

import drawn_manuals
from drawn_manuals import entry

ENTRIES = [
    entry("QSUM Rm, Rn", "0011 n:4 m:4 1110", "t = unsigned(R[n]) + unsigned(R[m]) + CY;\nR[n] = t;\nCY = t >> 32;"),
    entry("QMASK #imm, R0", "11001001 k:8", "R[0] = R[0] & k;"),
    entry("QGET @Rm, Rn", "0110 n:4 m:4 0010", "R[n] = Mem32(R[m]);"),
    entry("QLEAP label", "10001011 s:8"),
    entry("QVOID Rn", "0000 n:4 11111111", "R[n] = 0;"),
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    if not shutil.which("qemu-sh4"):
        pytest.skip("needs qemu-sh4, from the package qemu-user")
    folder = tmp_path_factory.mktemp("stub")
    manual = drawn_manuals.write(folder / "chip.md", *ENTRIES, overview="Its words are some of the SH-4's.")
    assert "debug stub of qemu-sh4" in isamine.init([manual], folder / "chip.toml")
    report = isamine.build(folder / "chip.toml", folder / "out", model="none")
    return folder / "out", {result.name: result for result in report.instructions}


def names(operands):
    return [operand.name for operand in operands]


def test_the_device_shows_where_fields_and_named_state_lie(built):
    total, mask = built[1]["QSUM"], built[1]["QMASK"]
    assert {(result.verdict, result.manual) for result in (total, mask)} == {("accepted", "confirmed")}
    assert (names(total.reads), names(total.writes)) == (["Rm", "Rn", "CY"], ["Rn", "CY"])
    assert (names(mask.reads), names(mask.writes)) == (["R0", "k"], ["R0"])


def test_what_is_not_verified_says_why(built):
    load, branch, illegal = (built[1][name] for name in ("QGET", "QLEAP", "QVOID"))
    assert "memory" in load.reason and "branches" in branch.reason and illegal.verdict == "inconclusive"


def test_probe_prints_the_devices_answer_as_eval_does(built, command):
    asked = command("probe", built[0], "QSUM", -1, 2, 1)
    assert (asked.stdout, asked.returncode) == ("0x2 0x1\n", 0)
    prober = isamine.Prober(built[0])
    assert prober.run("QMASK", [[0x1234, 0xF0]]) == isamine.Interpreter(built[0]).run("QMASK", [[0x1234, 0xF0]])
    for name, arguments, message in [
        ("QGET", [0], "has no probe"),
        ("QSUN", [], "no instruction"),
        ("QSUM", [1], "3 operands"),
    ]:
        with pytest.raises(isamine.InputError, match=message):
            prober.run(name, [arguments])


def attached(folder, **keys):
    keys = {"address": '"./stub"', "pc": 3, "origin": 0x100, "capacity": 0x100, "byte_order": '"big"', **keys}
    device = "".join(f"{key} = {value}\n" for key, value in keys.items() if value is not None)
    path = folder / "board.toml"
    path.write_text(f'format = 1\n[probe]\nroute = "stub"\n[device]\ndriver = "stub"\nevidence = "simulator"\n{device}')
    return stub.connect(target.load(path))


@pytest.mark.parametrize("address", ["192.0.2.1:3333", "0.0.0.0:3333", "board.invalid:3333", ":3333", "127.0.0.1:0"])
def test_an_address_off_this_machine_is_refused_before_any_connection(address, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    with pytest.raises(isamine.InputError, match=r"Unix socket.*or a loopback address"):
        attached(tmp_path, address=f'"{address}"')


def test_a_command_must_listen_where_it_is_told(tmp_path):
    with pytest.raises(isamine.InputError, match="must say where to listen"):
        attached(tmp_path, address=None, command='["true", "-g", "1234"]')
    assert "opened no debug stub" in attached(tmp_path, address=None, command='["true", "{socket}"]').absence
    assert "No stub answers" in attached(tmp_path).absence


class Board:
    """Three registers and a program counter. The byte 1 adds the second to the first, and any other is illegal."""

    def __init__(self):
        self.registers, self.memory = [0, 0, 0, 0], {}

    def answer(self, request):
        if request == b"g":  # With runs of zeros compressed.
            return struct.pack(">4I", *self.registers).hex().encode().replace(b"00000", b"0*!")
        if request[:1] == b"G":
            self.registers = list(struct.unpack(">4I", bytes.fromhex(request[1:].decode())))
            self.registers[2] &= 0xF
        elif found := re.fullmatch(rb"M(\w+),\w+:(\w+)", request):
            self.memory.update(enumerate(bytes.fromhex(found[2].decode()), int(found[1], 16)))
        elif request == b"vCont;s" and self.memory[self.registers[3]] == 1:
            self.registers[0] += self.registers[1]
            self.registers[3] += 1
            return b"T05"
        else:
            return {b"?": b"S05", b"vCont;s": b"S04"}.get(request, b"")
        return b"OK"

    def serve(self, listener, connections):
        for _ in range(connections):
            with listener.accept()[0] as client:
                while data := client.recv(4096):
                    for reply in map(self.answer, re.findall(rb"\$(.*?)#", data)):
                        client.sendall(b"+$%s#%02x" % (reply, sum(reply) % 256))


def test_a_running_stub_is_learnt_and_stepped(tmp_path):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "stub"))
        listener.listen()
        threading.Thread(target=Board().serve, args=(listener, 3), daemon=True).start()
        device = attached(tmp_path)
        assert (device.map.writable, device.map.plain) == ((0xFFFFFFFF, 0xFFFFFFFF, 0xF, 0), (0, 1))
        assert device.stepped([(b"\x01", [2, 3, 0, 0])]) == [(1, (5, 3, 0, 0x101))]
        with pytest.raises(DeviceFault, match="illegal instruction"):
            device.stepped([(b"\x02", [0, 0, 0, 0])])


@pytest.mark.parametrize(("bits", "is_big"), [(32, True), (64, False)])
def test_an_elf_file_has_its_segments_and_symbols(bits, is_big):
    data = ElfFormat(243, bits, is_big).executable(
        [Segment(0x8000_1234, b"code", 64)], 0x8000_1234, {"tohost": 0xABCDE}
    )
    number = (0xABCDE).to_bytes(bits // 8, "big" if is_big else "little")
    assert data[:6] == b"\x7fELF" + bytes([bits // 32, 1 + is_big]) and data[0x1234:0x1238] == b"code"
    assert b"\0tohost\0" in data and number in data


def test_init_takes_words_without_general_registers_for_an_accelerators(tmp_path):
    manual = drawn_manuals.write(
        tmp_path / "chip.md", entry("QFILL vd, row", "000001 vd:3 row:23"), entry("NOP", "0" * 32)
    )
    isamine.init([manual], tmp_path / "chip.toml")
    written = target.load(tmp_path / "chip.toml")
    assert (written.probe["route"], written.device["driver"], written.has_toolchain) == (
        "accelerator",
        "command",
        False,
    )
