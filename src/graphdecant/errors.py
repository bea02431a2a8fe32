"""The error for a user's mistake."""


class InputError(ValueError):
    """Something given to graphdecant cannot be used. The message is one line and names the cause."""
