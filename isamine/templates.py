"""Sets up the templates that generated text comes from, so that a missing value is an error in all of them."""

import jinja2


def environment(*packages: str, indented: bool = False, html: bool = False) -> jinja2.Environment:
    """For the folders `templates` of some packages. With `indented`, a tag's own indentation is not output."""
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package) for package in packages]),
        autoescape=html,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=indented,
        keep_trailing_newline=True,
    )
