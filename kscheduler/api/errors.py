"""The base of errors that are the user's to fix."""


class UserError(Exception):
    """Bad input or a bad environment. Its text names the cause, and is shown with no traceback."""
