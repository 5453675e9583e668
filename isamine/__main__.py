"""Runs the command line as `python -m isamine`."""

from isamine.cli import main

main()
