"""The errors that the package raises."""


class ClatteringError(Exception):
    """The broker did not start, could not be reached, or refused a call."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, if the broker answered."""


class TimedOutError(ClatteringError):
    """A wait has timed out. The message says what the broker saw."""
