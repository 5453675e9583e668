"""`report.html`: the report as one page that needs no network."""

from pathlib import Path

import jinja2

from isamine.knowledge import files
from isamine.reports.report import Report

PATH = Path("report.html")


def write(out: Path, report: Report) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("isamine.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    files.write(out / PATH, templates.get_template("report.html.j2").render(report=report))
