"""`backend/patterns.json`: how each generic operation is done on a target. It is all that `compile` reads."""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints

from isamine.backends.isel.legalization import LegalizationRule
from isamine.corpora import receipts
from isamine.corpora.target import Target
from isamine.errors import InputError
from isamine.ir.graph import Node, of_key
from isamine.knowledge import files
from isamine.knowledge.entries import Record
from isamine.knowledge.machines import Side

PATH = Path("backend", "patterns.json")
ISA = PATH.with_name("isa.json")
Proof = Literal["proved", "tested"]
"""`tested` stands where the solver ran out of effort."""
Role = Literal["lanes", "count", "immediate"]
"""A count is one number for all lanes."""
SHUFFLE = "shuffle"
"""It stands for the operations of all shuffles, since any of them may serve for an order of lanes."""
DEVICE_FLAG = r"^-m(arch|cpu)=[\w.+-]+$"
_FORMAT_1_VECTOR = re.compile(r"(?<=^\$result = __builtin_bit_cast\()v(\d+)\b|\bv(\d+)(?= m\d+\[|\)\{0\})")


def room(bits: int) -> int:
    """The bytes of the least C vector that holds so many bits."""
    return 1 << ((bits + 7) // 8 - 1).bit_length()


def byte_vector(size: int) -> str:
    """The name of the C type. It shares a file with the vendor's headers, which may have a `v16` of their own."""
    return f"isamine_v{size}"


def _migrated(code: str) -> str:
    """Format 1 calls a vector of 16 bytes `v16`."""
    return _FORMAT_1_VECTOR.sub(lambda found: byte_vector(int(found[1] or found[2])), code)


class Slot(Record):
    """An operand of an instruction, and what a pattern gives it."""

    name: str
    bits: int
    argument: int | None = None
    """The operation's argument that it takes. With none it takes `value`."""
    role: Role = "lanes"
    value: int = 0


class AssemblyLine(Record):
    """An instruction as assembly whose operands are all in registers, so that it can share a statement with others."""

    state: str
    """Assembly that sets the machine's state for it."""
    text: str
    """With `$result`, `$0`, ... for registers, and `$#0`, ... for numbers."""
    constraint: str
    tied: int | None = None
    """The slot whose value the result's register must start with."""
    clobbers: tuple[str, ...] = ()


class Pattern(Record):
    """One generic operation, as one instruction or as an expansion into other operations."""

    operation: str
    """Such as `addi(i32, i32) -> i32`."""
    instructions: tuple[str, ...]
    """The key of each instruction that it comes down to. With none it only renames or moves bits in registers."""
    cost: float
    """Of the instruction, or of one lane of the expansion."""
    proof: Proof
    ran: bool = False
    """Whether it was compiled, and gave the right results on the device."""
    departure: str = ""
    """How it departs from IEEE arithmetic. With one it is used only on request."""
    untested: bool = False
    """Whether it rests on semantics that no device has judged. It is then used only on request."""
    side: Side | None = None
    """The only side of a dispute under which it holds. With the manual's, the simulator cannot check it."""
    steps: int = 1
    """How many instructions it comes down to, at most."""
    lanes: int = 0
    """How many lanes one instruction does."""
    slots: tuple[Slot, ...] = ()
    result: Slot | None = None
    code: Annotated[str, AfterValidator(_migrated)] = ""
    """C that sets `$result` from `$0`, `$1`, ..., one for each slot. It is empty where no code can be generated."""
    line: AssemblyLine | None = None
    """It stands in the place of `code`."""
    orders: str = ""
    """For a shuffle, the orders of lanes that it can give. Its last argument chooses one."""
    identity: LegalizationRule | None = None
    """The rule that expands it, if it is not one instruction."""
    private: bool = False
    """Whether it holds only as our own generator keeps values. It then stays out of the files for MLIR and LLVM."""

    @property
    def node(self) -> Node:
        """The operation, applied to variables."""
        return of_key(self.operation)


class Withheld(Record):
    """A pattern that holds under only one side of a dispute that nobody has decided."""

    operation: str
    instruction: str
    side: Side


class Coverage(Record):
    """The `arith` operations at one element type that the target has."""

    type: str
    covered: tuple[str, ...]
    untested: tuple[str, ...] = ()
    """Those whose patterns rest on semantics that nothing has judged."""
    missing: tuple[str, ...]

    @property
    def total(self) -> int:
        return len(self.covered) + len(self.untested) + len(self.missing)


class Patterns(Record):
    format: Literal[1, 2] = 2
    isa: str
    """The digest of the `isa.json` that they come from."""
    context: str
    """A digest of the package, the target and the device."""
    timing: str = ""
    """A digest of the timing model that gave their costs."""
    target_path: str
    """The target file's name. Format 1 has its whole path."""
    target_text: str
    receipt: receipts.Key = ""
    """Names the record, in the cache of whoever built the backend, of where the target file lies."""
    device: str
    device_flags: tuple[Annotated[str, StringConstraints(pattern=DEVICE_FLAG)], ...]
    constraints: dict[int, str] = Field(default_factory=dict)
    """By a value's bytes, the constraint of inline assembly that holds it in a register."""
    big_endian: bool = False
    address_bits: int = 64
    unoptimized: bool = False
    """Whether the compiler cannot be trusted with constant vectors, so that code must give it none to make."""
    registers: int = 0
    """How many of the widest vector registers there are, where that is known."""
    threaded: bool = False
    """Whether instructions work on the registers of one thread of many, so that more lanes gain nothing."""
    machine: str = ""
    """What else the route's generator must know, in a form of its own."""
    assembly: str = ""
    """Directives that the patterns' code relies on. They stand once in a file."""
    patterns: tuple[Pattern, ...] = ()
    spellings: tuple[LegalizationRule, ...] = ()
    """The combine patterns: how programs write the fused operations that have an instruction."""
    proposed: tuple[LegalizationRule, ...] = ()
    """The legalization rules of a language model that were found true."""
    coverage: tuple[Coverage, ...] = ()
    missing: tuple[str, ...] = ()
    """Each operation of `arith` and `math` on the target's types that has no pattern."""
    failed: tuple[str, ...] = ()
    """A sentence for each pattern that was dropped because the toolchain or the device did not bear it out."""
    withheld: tuple[Withheld, ...] = ()
    unused: dict[str, str] = Field(default_factory=dict)
    """By the key of each instruction that was offered no pattern, why."""
    unchecked: str = ""
    """Why no pattern could be run on the device, if none could."""

    @property
    def register(self) -> int:
        """The bytes of the widest register that plain arithmetic fills."""
        sums = (pattern for pattern in self.patterns if pattern.operation.startswith(("addi(", "addf(")))
        return max((room(pattern.lanes * pattern.node.bits) for pattern in sums if pattern.lanes), default=16)

    @property
    def target(self) -> Target:
        """A folder may come from anyone, and a target names commands and flags, so it must be one that the user has."""
        return _target(self.receipt, self.target_path, self.target_text)

    def changes_from(self, earlier: "Patterns") -> set[str] | None:
        """The operations that had other patterns. None if what all patterns share has changed too."""
        by_operation = {"isa", "timing", "patterns", "proposed", "coverage", "missing", "failed", "withheld", "unused"}
        shared = "register", *(type(self).model_fields.keys() - by_operation)
        if any(getattr(self, name) != getattr(earlier, name) for name in shared):
            return None
        changed = set(self.patterns).symmetric_difference(earlier.patterns)
        return {SHUFFLE if pattern.orders else pattern.operation for pattern in changed}


_target = cache(receipts.target)


def digest(isa: bytes) -> str:
    return hashlib.sha256(isa).hexdigest()


def read(out: Path) -> Patterns:
    patterns = files.read(out / PATH, Patterns)
    if not (out / ISA).is_file() or patterns.isa != digest((out / ISA).read_bytes()):
        raise InputError(f"{out / ISA} has changed since its patterns were derived. Build again.")
    receipts.follow(patterns.receipt, patterns.target_path, out)
    _target.cache_clear()
    return patterns
