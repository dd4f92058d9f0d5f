"""The error for a step's own arguments."""

from typing import Any, Self

from pydantic import ValidationError

from hicserve.errors import TransformError


class StepArgumentError(TransformError, ValidationError):
    """Our error, which code that catches pydantic's also catches, with its ``errors()`` intact.

    Within a request pydantic unpacks it like one of its own, so the place of the fault is kept.
    """

    @classmethod
    def of(cls, message: str, title: str, complaints: list[Any]) -> Self:
        error = cls.from_exception_data(title, complaints)
        error.args = (message,)
        return error

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (str(self), self.title, self.errors())
