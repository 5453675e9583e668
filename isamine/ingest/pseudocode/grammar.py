"""The one expression grammar. A notation's parser extends it with statements and with its own spellings."""

import re
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from isamine.ingest.pseudocode import tree
from isamine.ingest.pseudocode.tree import Body, Expression, NotUnderstood

MAX_TEXT = 200_000

_LEVELS = ["||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %", "**"]
PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS, 1) for symbol in symbols.split()}


class Token(NamedTuple):
    kind: str
    """`number`, `name`, `symbol` or `end`."""
    text: str
    line: int
    start: int
    end: int


class Parser:
    """Precedence climbing over tokens, with C's precedences."""

    pattern: ClassVar[re.Pattern[str]] = re.compile(
        r"""(?P<skip>\s+|//[^\n]*|/\*.*?\*/|\\\n)
        |(?P<number>0[xX][0-9a-fA-F_]+|0[bB][01_]+|\d+\.\d+(?:[eE][-+]?\d+)?|\d+)
        |(?P<name>[A-Za-z_]\w*)
        |(?P<symbol>\.\s?\.\s?\.|:=|<<<|<<=|>>=|[-+*/%&|^<>=!]=|<<|>>|&&|\|\||\*\*|\S)""",
        re.VERBOSE | re.DOTALL,
    )
    spellings: ClassVar[Mapping[str, str]] = {"≤": "<=", "≥": ">=", "≠": "!=", "−": "-", "–": "-", "×": "*", "∗": "*"}
    """Other spellings of symbols, words being in upper case."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_TEXT:
            raise NotUnderstood(f"it is longer than {MAX_TEXT:,} characters")
        self.text = text
        self.tokens: list[Token] = []
        self.position = 0
        self.remarks: list[str] = []
        """Slips of the text that leave its meaning clear."""
        line = 0
        for match in self.pattern.finditer(text):
            if match.lastgroup != "skip":
                symbol = self.spellings.get(match[0].upper())
                kind = "symbol" if symbol else match.lastgroup or ""
                self.tokens.append(Token(kind, symbol or match[0], line, match.start(), match.end()))
            line += match[0].count("\n")
        self.tokens.append(Token("end", "", line, len(text), len(text)))

    def program(self) -> Body:
        body = self.block()
        if self.token.kind != "end":
            raise self.unexpected()
        return body

    def block(self) -> Body:
        """Statements, up to a word that closes them."""
        raise NotImplementedError

    @property
    def token(self) -> Token:
        return self.tokens[self.position]

    @property
    def starts_line(self) -> bool:
        return self.token.line != self.tokens[self.position - 1].line

    def at(self, *texts: str) -> bool:
        return self.token.text.upper() in texts

    def take(self) -> Token:
        if self.token.kind == "end":
            raise self.unexpected()
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, *texts: str) -> bool:
        found = self.at(*texts)
        self.position += found
        return found

    def expect(self, *texts: str) -> None:
        if not self.accept(*texts):
            raise self.unexpected()

    def name(self) -> str:
        if self.token.kind != "name":
            raise self.unexpected()
        return self.take().text

    def unexpected(self) -> NotUnderstood:
        found = "it ends too soon" if self.token.kind == "end" else f"`{self.token.text}` is unexpected"
        return NotUnderstood(f"{found} on line {self.token.line + 1}")

    def expression(self) -> Expression:
        condition = self.binary(1)
        if not self.accept("?"):
            return condition
        yes = self.expression()
        self.expect(":")
        return tree.Conditional(condition, yes, self.expression())

    def binary(self, level: int) -> Expression:
        left = self.unary()
        while (found := self.rank()) >= level:
            symbol = self.take().text
            left = self.combined(symbol, left, self.binary(found + (symbol != "**")))
        return left

    def rank(self) -> int:
        """The precedence of the next token as an infix operator, or 0 if it is none."""
        return PRECEDENCE.get(self.token.text, 0)

    def combined(self, symbol: str, left: Expression, right: Expression) -> Expression:
        return tree.Binary(symbol, left, right)

    def unary(self) -> Expression:
        if self.at("-", "+", "~", "!"):
            return tree.Unary(self.take().text, self.unary())
        return self.postfix(self.primary())

    def primary(self) -> Expression:
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return inner
        if self.token.kind == "number":
            return self.number(self.take().text)
        name = self.name()
        return tree.Call(name, self.arguments()) if self.at("(") and not self.starts_line else tree.Name(name)

    def number(self, text: str) -> Expression:
        try:
            return tree.Number(float(text) if "." in text else int(text, 10 if text.isdecimal() else 0))
        except ValueError:
            raise NotUnderstood(f"`{text[:40]}` is not a number") from None

    def arguments(self) -> tuple[Expression, ...]:
        self.expect("(")
        args = []
        while not self.accept(")"):
            args.append(self.expression())
            if not self.at(")"):
                self.expect(",")
        return tuple(args)

    def postfix(self, base: Expression) -> Expression:
        while True:
            if self.accept("["):
                first = self.expression()
                base = tree.Slice(base, first, self.expression()) if self.accept(":") else tree.Index(base, first)
                self.expect("]")
            elif self.accept("."):
                base = tree.Member(base, self.name())
            else:
                return base

    def assignment(self, *symbols: str) -> tree.Assign:
        """A plain assignment with one of the notation's symbols, or a compound one."""
        line, target = self.token.line, self.postfix(self.primary())
        if self.accept(*symbols):
            return tree.Assign(target, self.expression(), line)
        if compound := self.compound(target, line):
            return compound
        raise self.unexpected()

    def compound(self, target: Expression, line: int) -> tree.Assign | None:
        """The rest of an assignment such as `target += value`, if one follows."""
        if not self.at("+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="):
            return None
        return tree.Assign(target, tree.Binary(self.take().text[:-1], target, self.expression()), line)
