"""The exceptions that are meant for users rather than for developers."""


class InputError(ValueError):
    """Something is wrong with what the user gave. The message names the cause, and the file if any."""


class CancelledError(Exception):
    """Raised from a progress callback to stop the job that called it."""
