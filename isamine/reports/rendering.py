"""Fills the templates, so that text from a manual, a model or a person stays text in HTML and in Markdown."""

import base64
import hashlib
import re
from importlib.resources import files

from markupsafe import Markup
from pydantic_core import to_json

from isamine.templates import environment

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>#|~&$@]|:(?=//)|(?<=www)\.", re.IGNORECASE)


def html(template: str, scripts: tuple[str, ...], data: object, **values: object) -> str:
    """A page with its style, its scripts and their data inside it. Its policy lets no other script or request run."""
    assets = files("isamine.reports") / "assets"
    script = '"use strict";\n' + "\n".join((assets / f"{name}.js").read_text(encoding="utf-8") for name in scripts)
    return _filled(
        template,
        autoescape=True,
        style=Markup((assets / "page.css").read_text(encoding="utf-8")),
        script=Markup(script),
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=Markup(to_json(data, ensure_ascii=True).replace(b"<", b"\\u003c").decode()),
        **values,
    )


def markdown(template: str, **values: object) -> str:
    """A template that passes each foreign value through the filter `text`, `code` or `fenced`."""
    return _CONTROL.sub("\ufffd", _filled(template, autoescape=False, **values))


def _filled(template: str, autoescape: bool, **values: object) -> str:
    templates = environment(__package__, indented=True, html=autoescape)
    templates.filters.update(text=_text, code=_code, fenced=_fenced, sentence=_sentence, number="{:,}".format)
    return templates.get_template(template).render(values)


def _sentence(text: str) -> Markup:
    """A message of isamine's own, which sets code in backquotes, as HTML."""
    parts = re.split(r"`([^`]+)`", text)
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts))


def _text(value: object) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(str(value).split()))


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(value: object) -> str:
    text = " ".join(str(value).split())
    ticks, gap = _ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{gap}{text}{gap}{ticks}"


def _fenced(text: str, language: str = "text") -> str:
    ticks = _ticks(text, 3)
    return f"{ticks}{language}\n{text.rstrip()}\n{ticks}"
