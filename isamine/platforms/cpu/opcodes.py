"""Compares a probe's machine code with the manual: with the instructions that it names, and with their encodings.

A compiler may write an intrinsic as several other instructions, which need not agree with the named one on every input.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from isamine.knowledge.entries import Encoding, Entry
from isamine.verify import batches, executable
from isamine.verify.assembly import lines, operand_fields
from isamine.verify.assembly.assembler import listing
from isamine.verify.assembly.encodings import Checked, differences, little_endian, misreading
from isamine.verify.assembly.lines import split
from isamine.verify.assembly.operand_bits import LineTemplate
from isamine.verify.batches import chunks
from isamine.verify.executable import Snippet
from isamine.verify.instructions import Instruction
from isamine.verify.toolchain import Compiler

_LINES = 6_000
_MNEMONIC = re.compile(r"[A-Za-z][\w.]*", re.ASCII)
_BATCH = 128
_BYTE = re.compile(r"(?<![\w./])(?:0x)?([0-9A-F]{2})[hH]?(?![\w.])( ?\+ ?[a-z])?")
"""A byte that stands alone, and perhaps has a register's number added to it."""
_WORD = re.compile(r"(?<![\w./])(?:[A-Z]{2}|[A-Za-z]{3})[\w.]*")
Probed = TypeVar("Probed", bound=Instruction)
MachineCode = tuple[str, bytes]
"""A mnemonic, and the bytes of its instruction."""


def named_by(entry: Entry) -> list[str]:
    """The mnemonics that an entry gives. Where there are several, they are alternatives. A no-op stands for none."""
    stated = (line.strip() for line in entry.syntax if "(" not in line and "=" not in line)
    words = (found[0] for line in stated if (found := _MNEMONIC.match(line)))
    return [word for word in dict.fromkeys(words) if word not in entry.names and word.lower() != "nop"]


def occurrences(names: Sequence[str], code: Mapping[str, int]) -> int:
    """How many instructions of some code have one of these names."""
    patterns = [_pattern(name) for name in names]
    return sum(count for mnemonic, count in code.items() if any(p.fullmatch(_plain(mnemonic)) for p in patterns))


def _plain(mnemonic: str) -> str:
    """Digits in another order only say which operand goes where, as 132 and 213 do."""
    return re.sub(r"\d{3}", lambda digits: "".join(sorted(digits[0])), mnemonic.lower())


def _pattern(name: str) -> re.Pattern[str]:
    """An assembler may print a letter for the encoding in front, a size behind, and a comparison's predicate inside."""
    spelled = re.sub(r"cmp(?=\w)", "cmp[a-z_]*", re.escape(_plain(name)))
    return re.compile(rf"v?{spelled}(?:[bwldqxyz]{{1,2}}|\d+|\..*)?")


def mnemonics(snippets: Sequence[Snippet], prelude: str, compiler: Compiler) -> list[Mapping[str, int]]:
    """The instructions that each snippet compiles to. One that does not compile has none."""

    def attempt(batch: Sequence[Snippet]) -> list[Counter[str]] | str:
        head = "void isamine_{}(const unsigned char *in, unsigned char *out)"
        functions = [f"{snippet.attributes} {head.format(n)} {{\n{snippet.body}\n}}" for n, snippet in enumerate(batch)]
        return _counted("\n".join([prelude, *functions]), len(batch), compiler) or "failed"

    def counted(new: Sequence[Snippet]) -> list[Counter[str] | None]:
        found = batches.compiled(attempt, executable.batched(new, _LINES))
        return [None if isinstance(code, str) else code for code in found]

    return [code or {} for code in compiler.remembered_each(counted, snippets, "lowering", prelude)]


def _counted(source: str, count: int, compiler: Compiler) -> list[Counter[str]] | None:
    outcome = compiler.run(source, *executable.FLAGS, "-w", "-S", "-o", "-")
    bodies = lines.numbered(outcome.output, count)
    return None if outcome.failure else [Counter(lines.split(line)[0] for line in body) for body in bodies]


def marked(
    instructions: Sequence[Probed], snippet: Callable[[Probed], Snippet], prelude: str, compiler: Compiler
) -> list[Instruction]:
    """The instructions, with the encodings marked that their probes' machine code confirms or contradicts."""
    unchecked = [one for one in instructions if all(encoding.check == "unchecked" for encoding in one.encodings)]
    probed = [one for one in unchecked if one.probe and any(map(_is_comparable, one.encodings))]
    codes = (code for batch in chunks(probed, _BATCH) for code in _emitted([*map(snippet, batch)], prelude, compiler))
    trials = ((one.name, dict(_compared(one, code))) for one, code in zip(probed, codes, strict=True))
    return [*_with_marks(instructions, trials)]


def marked_by_lines(
    instructions: Sequence[Probed], template: Callable[[Probed], LineTemplate | None], compiler: Compiler
) -> list[Probed]:
    """The same by their lines of assembly, which also show where each operand goes."""
    drawn = (one for one in instructions if any(encoding.fixed_mask for encoding in one.encodings))
    lined = [(one, line) for one in drawn if (line := template(one))]
    samples = zip(lined, operand_fields.sampled([line for _, line in lined], compiler), strict=True)
    # The assembler may take a line for another instruction's.
    own = ((one, sample) for (one, _), sample in samples if occurrences([one.name], {split(sample.text)[0]: 1}))
    return _with_marks(
        instructions, ((one.name, operand_fields.compared(one.encodings, sample)) for one, sample in own)
    )


def _with_marks(
    instructions: Sequence[Probed], trials: Iterable[tuple[str, Mapping[Encoding, Checked]]]
) -> list[Probed]:
    """An entry may list several encodings for one name, and the toolchain picks one. If that fits, the others stay."""
    found: dict[str, dict[Encoding, Checked]] = defaultdict(dict)
    for name, compared in trials:
        fitting = {encoding: checked for encoding, checked in compared.items() if not checked.fault}
        found[name] = {**compared, **found[name]} if not fitting else found[name] | fitting

    def with_marks(instruction: Probed) -> Probed:
        if not (own := found[instruction.name]):
            return instruction
        listed = tuple(own[e].marked if e in own else e for e in instruction.entry.encodings)
        remarks = (*instruction.remarks, *filter(None, (checked.remark for checked in own.values())))
        return replace(instruction, entry=instruction.entry.model_copy(update={"encodings": listed}), remarks=remarks)

    return list(map(with_marks, instructions))


def _is_comparable(encoding: Encoding) -> bool:
    return bool(encoding.fixed_mask if encoding.width else _bytes(encoding.text))


def _before_operands(text: str) -> str:
    """Later on, letters in lower case are no digits: they stand for an offset or a register."""
    return re.sub(r"^(?:(?!c[bd])[0-9a-f]{2}\b ?)+", lambda run: run[0].upper(), text.partition(",")[0])


def _bytes(text: str) -> list[tuple[int, int]]:
    """The bytes that an encoding spells out before any operands, each with a mask of its fixed bits."""
    found = _BYTE.findall(_before_operands(text))
    in_binary = "/" not in text and all(set(digits) <= {"0", "1"} for digits, _ in found)
    return [] if in_binary else [(int(digits, 16), 0xF8 if added else 0xFF) for digits, added in found]


def _compared(instruction: Instruction, code: Sequence[MachineCode]) -> Iterator[tuple[Encoding, Checked]]:
    """Each encoding that may be for an instruction of the probe, and how it differs."""
    names = [instruction.name, *named_by(instruction.entry)]
    for encoding in filter(_is_comparable, instruction.encodings):
        # A row of a table may be for another mnemonic of the entry, and then names it after the bytes.
        after = "" if encoding.width else _BYTE.split(_before_operands(encoding.text))[-1]
        # So may a diagram. Under the entry's name it would be compared with the probe's other code.
        own = _WORD.findall(after)[:1] or _MNEMONIC.findall(encoding.syntax)[:1] or names
        faults = [
            (_fault(encoding, own, *emitted), emitted[1]) for emitted in code if occurrences(own, {emitted[0]: 1})
        ]
        if comparable := [(fault, word) for fault, word in faults if fault is not None]:
            fault, word = min(comparable, key=lambda pair: len(pair[0]))
            slip = misreading(encoding, little_endian(word, encoding))
            yield encoding, Checked(encoding, fault or None, misreading=slip)


def _fault(encoding: Encoding, names: Sequence[str], mnemonic: str, code: bytes) -> str | None:
    """None where the two cannot be compared, as when the assembler took a compressed form."""
    if encoding.width:
        if len(code) * 8 != encoding.width:
            return None
        return " and ".join(differences(encoding, little_endian(code, encoding)))
    spelled = _bytes(encoding.text)
    if not mnemonic.lower().startswith(tuple(name.lower() for name in names)):
        spelled = spelled[-1:]  # A letter in front stands for other prefixes before the same opcode.
    rest = iter(code)
    missing = next((value for value, mask in spelled if not any(byte & mask == value & mask for byte in rest)), None)
    return "" if missing is None else f"{mnemonic} is {code.hex(' ').upper()}, which lacks the manual's {missing:02X}"


def _emitted(snippets: Sequence[Snippet], prelude: str, compiler: Compiler) -> list[list[MachineCode]]:
    """The instructions of each probe. None are given where the toolchain does not list them with their bytes."""
    source = executable.source(snippets, prelude)

    def emitted() -> list[list[MachineCode]]:
        probes, _ = listing(compiler.run(source, *executable.FLAGS, "-w", "-S", "-o", "-").output, compiler)
        bodies = (probes.get(number, []) for number in range(len(snippets)))
        return [[(split(line.text)[0], line.code) for line in body if not line.relocated] for body in bodies]

    return compiler.remembered(emitted, "opcodes", source)
