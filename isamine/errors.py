"""The failures that isamine explains to its user in one line."""


class IsamineError(Exception):
    """The work could not be done. The command line exits with status 1."""


class InputError(IsamineError):
    """The user's arguments or files are at fault. The command line exits with status 2."""
