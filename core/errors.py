"""The exceptions that are meant for users rather than for developers.

Those with fields pass them all to `Exception.__init__`, so that they can be pickled.
"""

from pathlib import Path


class InputError(ValueError):
    """Something is wrong with what the user gave. The message names the cause, and the file if any."""


class InputFileError(InputError):
    """A file cannot be used. The message is "PATH: CAUSE ADVICE".

    `cause` is worded to follow the file's name. `advice` names options, so only the command line shows it.
    """

    def __init__(self, path: Path, cause: str, advice: str = "") -> None:
        super().__init__(path, cause, advice)
        self.path, self.cause, self.advice = path, cause, advice

    def __str__(self) -> str:
        return f"{self.path}: {self.cause} {self.advice}".rstrip()


class MissingUnitError(InputError):
    """The export called `title` needs samples in one of `units`, and theirs is not known."""

    def __init__(self, title: str, units: tuple[str, ...]) -> None:
        super().__init__(title, units)
        self.title, self.units = title, units

    def message(self, where: str) -> str:
        """Return the message, with `where` saying how to give the unit, such as "with --unit"."""
        return (
            f"{self.title} needs the samples' unit. Give it {where}: {', '.join(self.units)}. "
            "A sensor's counts must first be converted to one of these."
        )

    def __str__(self) -> str:
        return self.message("with --unit")


class CancelledError(Exception):
    """Raised from a progress callback to stop the job that called it."""
