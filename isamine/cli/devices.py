"""The `devices` command: what each built-in target would run on here."""

import json
from typing import Annotated

import typer

from isamine.cli.terminal import say


def devices(
    targets: Annotated[
        list[str] | None, typer.Argument(metavar="[TARGET]...", help="By default, every built-in target.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the list, as JSON.")] = False,
) -> None:
    """List the device that each target finds here and, where it finds none, what to install."""
    from isamine.corpora import target
    from isamine.verify.devices import connect

    found = {each.name: connect(each) for each in map(target.load, targets or target.built_in())}
    if as_json:
        records = [
            {
                "target": name,
                "device": None if device.absence else device.name,
                "evidence": "none" if device.absence else device.evidence,
                "absence": device.absence,
            }
            for name, device in found.items()
        ]
        say(json.dumps(records))
        return
    width = max(map(len, found))
    for name, device in found.items():
        state = f"missing    {device.absence}" if device.absence else f"{device.evidence:9}  {device.name}"
        say(f"{name:{width}}  {state}")


COMMANDS = (devices,)
