"""The error for a user's mistake."""


class InputError(ValueError):
    """Something given to graphdecant cannot be used. Its one-line message names the cause."""
