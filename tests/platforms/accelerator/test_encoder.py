"""Calls whose addresses are set in pieces."""

from types import SimpleNamespace

import pytest
from accelerators import described

from isamine.platforms.accelerator.codegen.catalog import AddressDigit, IndexMap, TilePort, Unplaceable
from isamine.platforms.accelerator.codegen.encoding import CallForm, ProgramEncoder

LOAD = "for i in range(4):\n    X[i] = M[base + i]"


class Load:
    name, update = "load", LOAD
    address = AddressDigit(name="base", step=1, count=1 << 19)
    ports = (TilePort(array="M", type="i8", layout=IndexMap(shape=(1, 4), strides=(0, 1)), address=(address,)),)

    def __init__(self):
        self.fixed, self.values = {}, {"base": 0}


@pytest.fixture
def encoder():
    operations = {"upper n:12": "base = n << 8", "lower n:8": "base = base | n", "load": LOAD}
    description = described(["X i8 32", "base u20", "M i8 1048576"], operations)
    return ProgramEncoder(SimpleNamespace(description=description, patterns=[Load()], memory="M"))


def test_an_address_borrows_from_its_upper_piece(encoder):
    form = CallForm(Load(), {}, (None,))
    words = encoder.encode([(form, (0x300,)), (form, (0x2F0,))], {}).words
    assert [own.fields["n"] for own in encoder.model.decode(words.tobytes()) if own.fields] == [3, 0, 2, 0xF0]


def test_an_address_in_pieces_is_not_relocated(encoder):
    with pytest.raises(Unplaceable, match="not in one field"):
        encoder.encode([(CallForm(Load(), {}, ("buffer",)), (0,))], None)
