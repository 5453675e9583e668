"""Sets up the templates that generated text comes from, so that a missing value is an error in all of them."""

from contextlib import suppress
from functools import cache

import jinja2
from jinja2.bccache import Bucket

from isamine.cache import Store, digest
from isamine.errors import IsamineError


class _CompiledTemplates(jinja2.BytecodeCache):
    """Keeps them in the user's cache. One that cannot be written only costs time."""

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.bytecode_from_string(Store[bytes]("templates").get(self._key(bucket)) or b"")

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(IsamineError):
            Store[bytes]("templates").put(self._key(bucket), bucket.bytecode_to_string())

    def _key(self, bucket: Bucket) -> str:
        made = bucket.environment
        return digest(jinja2.__version__, bucket.key, made.autoescape, made.lstrip_blocks, made.keep_trailing_newline)


def environment(*packages: str, indented: bool = False, html: bool = False) -> jinja2.Environment:
    """For the folders `templates` of some packages. With `indented`, a tag's own indentation is not output."""
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package) for package in packages]),
        bytecode_cache=_CompiledTemplates(),
        autoescape=html,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=indented,
        keep_trailing_newline=True,
    )


@cache
def probe_template(package: str, name: str) -> jinja2.Template:
    """The text of a probe. It ends with no newline, and recorded answers are known by a digest of it."""
    return environment(package, "isamine.verify").overlay(keep_trailing_newline=False).get_template(name)
