"""The notation of C, with the little C++ and the odd widths, such as `uint19_t`, that manuals add to it."""

from isamine.ingest.pseudocode.c import machine, statements
from isamine.ingest.pseudocode.tree import Body


class Parser(statements.Parser):
    def program(self) -> Body:
        body = super().program()
        if not any(token.text == ";" for token in self.tokens):
            raise self.unexpected()
        return body


Machine = machine.Machine
