"""Define the errors for a missing thing, a conflict, a bad field and a service that is down."""

from evaltap.errors import EvaltapError


class NotFound(EvaltapError):
    """An id names nothing in the store."""


class Changed(EvaltapError):
    """What an action names is no longer as its page showed it."""


class FieldError(EvaltapError):
    """A mistake in one field of a form or a request."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class Unavailable(Exception):
    """A source, the store or a judge could not be reached or used. Trying again may help."""


class SourceMissing(Unavailable):
    """The server answered, and has no such topic or table."""


class ReadOnlyStore(Unavailable):
    """The store can be read, but refused a write."""


class BackingOff(Unavailable):
    """A judge's call was not made, because the provider had just refused another."""


class Stopped(Exception):
    """The service is shutting down."""


class WriteConflict(Exception):
    """Another process saved this work first, so ours is thrown away."""


class OverBudget(Exception):
    """A judge's call could take the day's spend past its cap, so it was not made."""
