"""Appends instructions to a program, each after the configuration that it needs and that is not yet in place."""

from collections.abc import Collection, Iterator
from itertools import islice, permutations
from random import Random

from isamine.errors import InputError
from isamine.ir.blocks import updates
from isamine.ir.blocks.execution import Parameters, register_value
from isamine.ir.blocks.updates import FIELD, Block
from isamine.ir.terms import Term
from isamine.verify.machine.model import Command, MachineModel
from isamine.verify.machine.modes import Mode

_MOST_PIECES = 4
_SEQUENCES = 64


class Unreachable(InputError):
    """No sequence of the known instructions brings the machine into a state."""


class Emitter:
    """It assumes nothing of the configuration at the start."""

    def __init__(self, model: MachineModel, rng: Random | None = None) -> None:
        """With `rng`, configuration that nothing asks for is sometimes set at random, as a test should."""
        self.model, self.rng = model, rng
        self.commands: list[Command] = []
        self.known: dict[Term, int] = {}
        self.sources: dict[Term, frozenset[str]] = {}
        """The instructions that have given each register its value."""
        self.pieced: set[Term] = set()
        """The registers that have once taken several instructions to set. They are then always set so."""
        configuring = (own for own in model.opcodes.values() if not all(b.array.shape for b in own.update.blocks))
        self.setters = [mode for own in configuring for mode in own.modes if mode.update.blocks and not mode.blocks]

    def emit(self, mode: Mode, values: Parameters) -> None:
        """`values` has the mode's free parameters. Raises Unreachable, and may then have set some configuration."""
        every = {**values, **mode.fixed}
        memory = self.model.memory
        addresses = [own for own, role in mode.roles.items() if role.kind == "address" and role.array == memory]
        wanted = {parameter: value for parameter, value in every.items() if parameter.op is not FIELD}
        partner = self.model.opcodes[mode.name].operation.follows
        partners = [own for own in self.setters if own.name == partner]
        paired = {block.target for own in partners for block in own.update.blocks}
        self._configure({own: value for own, value in wanted.items() if own not in paired}, addresses)
        if partner:
            self._set(partners, {own: value for own, value in wanted.items() if own in paired}, None, addresses)
        self._append(mode, every, addresses)

    def _configure(self, wanted: Parameters, addresses: Collection[Term]) -> None:
        for _ in range(2 * len(wanted) + 1):
            register = next((own for own, value in wanted.items() if self.known.get(own) != value), None)
            if register is None:
                return
            setters = [own for own in self.setters if any(block.target is register for block in own.update.blocks)]
            self._set(setters, wanted, register, addresses)
        raise Unreachable(f"no instructions set {', '.join(map(repr, wanted))} independently")

    def _set(self, setters: list[Mode], wanted: Parameters, register: Term | None, addresses: Collection[Term]) -> None:
        """Emits one instruction, which gets the register right, and as many others as it can."""
        best: tuple[int, Mode, dict[Term, int]] | None = None
        for mode in self.rng.sample(setters, len(setters)) if self.rng else setters:
            for fields in self._choices(mode, wanted):
                values = {**self.known, **fields}
                after = {block.target: register_value(block, values) for block in mode.update.blocks}
                wrong = [own for own, value in after.items() if wanted.get(own, value) != value]
                if mode.allows(values) and not (register in wrong if register else wrong):
                    best = best if best and best[0] <= len(wrong) else (len(wrong), mode, fields)
                    break
        is_pieced = register and (not best or register in self.pieced)
        if register and is_pieced and (pieces := self._pieces(setters, wanted, register)):
            self.pieced.add(register)
            self.known.setdefault(register, 0)
            for mode, fields in pieces:
                self._append(mode, fields, ())
            return
        if not best:
            raise Unreachable(f"no instruction gives {register or 'its partner'!r} the value that is needed")
        blocks = [block for block in best[1].update.blocks if block.target in addresses]
        self._append(best[1], best[2], updates.parameters(*(block.value for block in blocks)))

    def _pieces(self, setters: list[Mode], wanted: Parameters, register: Term) -> list[tuple[Mode, dict[Term, int]]]:
        """Instructions that together set a register whatever it held, as by its high and then its low half."""
        sequences = (own for count in range(2, _MOST_PIECES + 1) for own in permutations(setters, count))
        for sequence in islice(sequences, _SEQUENCES):
            # It is solved from zero, and must give the same from all ones and from each single bit.
            held, pieces = [0, register.high, *(1 << bit for bit in range(register.type.bits))], []
            for mode in sequence:
                (block,) = (block for block in mode.update.blocks if block.target is register)
                fields = self._piece(mode, block, held[0], wanted[register])
                if fields is None:
                    break
                held = [register_value(block, {**self.known, **fields, register: one}) for one in dict.fromkeys(held)]
                pieces.append((mode, fields))
            else:
                if set(held) == {wanted[register]}:
                    return pieces
        return []

    def _piece(self, mode: Mode, block: Block, held: int, goal: int) -> dict[Term, int] | None:
        """The fields that bring a register nearer to a value. None if the instruction needs other configuration."""
        others = (own for own in (*mode.parameters, *mode.fixed) if own.op is not FIELD and own is not block.target)
        if list(others) or block.target in mode.fixed:
            return None
        values = {**dict.fromkeys(mode.parameters, 0), **mode.fixed, block.target: held}
        values |= self._solved(block, goal, values)
        return {own: value for own, value in values.items() if own.op is FIELD} if mode.allows(values) else None

    def _choices(self, mode: Mode, wanted: Parameters) -> Iterator[dict[Term, int]]:
        """Fields that give the wanted values. Other registers keep theirs if they can, and otherwise become 0."""
        if any(own.op is not FIELD and self.known.get(own) != value for own, value in mode.fixed.items()):
            return
        free = [own for own in mode.parameters if own.op is FIELD]
        if any(own not in self.known for own in mode.parameters if own not in free):
            return
        starts = [(dict.fromkeys(free, 0), {**self.known, **wanted}), (dict.fromkeys(free, 0), dict(wanted))]
        if self.rng and self.rng.random() < 0.5:
            starts.insert(0, ({own: self.rng.randint(0, own.high) for own in free}, dict(wanted)))
        for fields, goals in starts:
            for block in sorted(mode.update.blocks, key=lambda block: block.target in wanted):
                if block.target in goals:
                    fields |= self._solved(block, goals[block.target], fields)
            yield {**fields, **mode.fixed}

    def _solved(self, block: Block, goal: int, fields: Parameters) -> dict[Term, int]:
        """For a register that is a field, or a multiple of one and an offset. The caller checks the outcome."""
        for own in (own for own in updates.parameters(block.value) if own.op is FIELD):
            zero, one = (register_value(block, {**self.known, **fields, own: value}) for value in (0, 1))
            step = one - zero
            return {own: (goal // step - zero // step) & own.high} if step else {}
        return {}

    def _append(self, mode: Mode, values: Parameters, addresses: Collection[Term]) -> None:
        fields = {updates.name_of(own): value for own, value in values.items() if own.op is FIELD}
        located = frozenset(updates.name_of(own) for own in addresses if own.op is FIELD)
        self.commands.append(Command(mode.name, fields, located))
        before = {**self.known, **values}
        for block in (block for block in mode.update.blocks if not block.array.shape):
            earlier = (self.sources.get(own, ()) for own in updates.parameters(block.value))
            self.sources[block.target] = frozenset([mode.name]).union(*earlier)
        self.known |= {own.target: register_value(own, before) for own in mode.update.blocks if not own.array.shape}
