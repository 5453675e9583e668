"""The notation of `:=` or an arrow, bit slices, and blocks between keywords such as IF and FI."""

from collections.abc import Mapping
from typing import ClassVar

from isamine.ingest.pseudocode import grammar, machine, tree
from isamine.ingest.pseudocode.gaps import fill_gaps
from isamine.ingest.pseudocode.tree import Body, Statement

_IF_ENDS = ("FI", "ENDIF")
_FOR_ENDS = ("ENDFOR", "ROF", "OD")
_CLOSERS = (*_IF_ENDS, *_FOR_ENDS, "ELSE", "ELSIF", "ELSEIF", "ELIF", "ESAC", "ENDWHILE", "}", "")


class Parser(grammar.Parser):
    spellings: ClassVar[Mapping[str, str]] = {
        **grammar.Parser.spellings,
        "AND": "&",
        "OR": "|",
        "XOR": "^",
        "NOT": "~",
        "MOD": "%",
        "←": ":=",
        "=": "==",
        "…": "...",
    }

    def __init__(self, text: str) -> None:
        super().__init__(fill_gaps(text) if len(text) <= grammar.MAX_TEXT else text)

    def program(self) -> Body:
        body = self.block()
        if self.token.kind != "end":
            raise self.unexpected()
        return body

    def block(self) -> Body:
        body = []
        while not self.at(*_CLOSERS) and not self.at_label():
            if not self.accept(";"):
                body.append(self.statement())
        return tuple(body)

    def at_label(self) -> bool:
        return self.token.kind in ("number", "name") and self.tokens[self.position + 1].text == ":"

    def close(self, opening: grammar.Token, *closers: str) -> None:
        if self.token.kind == "end":
            self.remarks.append(f"The {opening.text} on line {opening.line + 1} is never closed.")
        else:
            self.expect(*closers)

    def statement(self) -> Statement:
        opening = self.token
        if self.accept("IF"):
            return self.conditional(opening)
        if self.accept("FOR"):
            name = self.name()
            self.expect(":=", "==")
            first, step = self.expression(), -1 if self.at("DOWNTO") else 1
            self.expect("TO", "DOWNTO")
            loop = tree.For(name, first, self.expression(), step, self.block())
            self.close(opening, *_FOR_ENDS)
            return loop
        if self.accept("DO") | self.accept("WHILE"):
            condition = self.expression()
            self.accept("DO")
            repeated = tree.While(condition, self.block())
            self.close(opening, "OD", "ENDWHILE")
            return repeated
        if self.accept("CASE"):
            return self.case(opening)
        if self.accept("DEFINE"):
            name, parameters = self.name(), self.arguments()
            self.expect("{")
            definition = tree.Define(name, parameters, self.block())
            self.expect("}")
            return definition
        if self.accept("RETURN"):
            return tree.Return(None if self.starts_line or self.at(";", "") else self.expression())
        if self.accept("BREAK"):
            return tree.Break()
        if self.accept("...", ". . ."):
            return tree.Gap()
        return self.assignment(":=", "==")

    def conditional(self, opening: grammar.Token) -> tree.If:
        condition = self.expression()
        self.accept("THEN")
        yes = self.block()
        has_else = self.accept("ELSE")
        if (not self.starts_line and self.accept("IF")) if has_else else self.accept("ELSIF", "ELSEIF", "ELIF"):
            return tree.If(condition, yes, (self.conditional(opening),))
        no = self.block() if has_else else ()
        self.close(opening, *_IF_ENDS)
        return tree.If(condition, yes, no)

    def case(self, opening: grammar.Token) -> tree.Case:
        subject = self.expression()
        self.expect("OF")
        arms = []
        default: Body = ()
        while self.at_label():
            label = None if self.accept("DEFAULT") else self.primary()
            self.expect(":")
            body = self.block()
            if label:
                arms.append((label, body))
            else:
                default = body
        self.close(opening, "ESAC")
        return tree.Case(subject, tuple(arms), default)


class Machine(machine.Machine):
    # The top bit of the widest register, as in `dst[MAX:256] := 0`.
    constants: ClassVar[Mapping[str, int]] = {**machine.Machine.constants, "MAX": 4095}
