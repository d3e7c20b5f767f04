"""The two ways in which data can be refused."""


class FitError(ValueError):
    """The data support no answer. The message names the cause."""


class InputError(ValueError):
    """A message or file cannot be read. The message names the cause."""
