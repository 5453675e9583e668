"""Maps the private codes of symbol fonts to the characters that they draw."""

from functools import cache

_PRIVATE = 0xF000
_SYMBOL = {
    **{code: chr(code) for code in range(0x20, 0x7F)},
    **dict(zip(b"abcdefghijklmnopqrstuvwxyz", "αβχδεφγηιϕκλμνοπθρστυϖωξψζ", strict=True)),
    **dict(zip(b'"$DPSW^', "∀∃ΔΠΣΩ⊥", strict=True)),
    **dict(zip(b"\xa3\xa5\xab\xac\xad\xae\xaf\xb1\xb3\xb4\xb7\xb8\xb9\xba\xbb\xbc", "≤∞↔←↑→↓±≥×•÷≠≡≈…", strict=True)),
    **dict(zip(b"\xc4\xc5\xc7\xc8\xce\xcf\xd6\xd7\xd8\xd9\xda\xdb\xdc\xde\xe5", "⊗⊕∩∪∈∉√⋅¬∧∨⇔⇐⇒∑", strict=True)),
    **dict(zip(b"\xe9\xeb\xf9\xfb", "⌈⌊⌉⌋", strict=True)),
}
_WINGDINGS = dict(zip(b"\x6c\x6e\x9f\xa7\xd8\xdf\xe0\xe7\xe8\xef\xf0\xfb\xfc", "•••••←→←→⇐⇒✗✓", strict=True))
_WINGDINGS_3 = dict(zip(b"\x21\x22\xc5\xc6", "←→←→", strict=True))
_COMMON = {0xA0: " ", 0xAD: "-", 0x2212: "-", 0x2010: "-", 0x2011: "-", 0x200B: "", 0xFEFF: ""}


@cache
def translation(font: str) -> dict[int, str]:
    """A font with no map to Unicode yields its own codes, either bare or moved to the private area."""
    name = font.lower().replace(" ", "").replace("-", "")
    if "wingdings" in name:
        codes = _WINGDINGS_3 if "wingdings3" in name else _WINGDINGS
    elif "symbol" in name and "segoe" not in name:
        codes = _SYMBOL
    else:
        return _COMMON
    # A bare code that is also the right character for another glyph of the font cannot be told from it.
    bare = {code: glyph for code, glyph in codes.items() if code > 0xA0 and chr(code) not in codes.values()}
    return {**_COMMON, **bare, **{_PRIVATE + code: glyph for code, glyph in codes.items()}}
