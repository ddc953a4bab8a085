"""The one error type of the mesh."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, get_args

Code = Literal[
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
]

# In the order of gRPC's numbers, from 1.
CODES: tuple[Code, ...] = get_args(Code)


class Error(Exception):
    """The status of a failed call. A handler raises it to choose the code that its caller sees.

    Attributes:
        code: One of gRPC's names, such as "NOT_FOUND".
        details: Facts for programs, such as "retry_after".
        not_started: True only where it is certain that no handler ran, so that trying again is safe.
    """

    code: Code
    message: str
    details: dict[str, str]
    not_started: bool

    def __init__(
        self, code: Code, message: str = "", details: Mapping[str, object] | None = None, not_started: bool = False
    ) -> None:
        if code not in CODES:
            raise ValueError(f"{code!r} is not a code; use one of {', '.join(CODES)}")
        super().__init__(code, message)
        self.code = code
        self.message = str(message)
        self.details = {str(key): str(value) for key, value in (details or {}).items()}
        self.not_started = not_started

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def error_from_json(problem: Mapping[str, Any] | None) -> Error | None:
    """Reads the error in a durable call's event or status."""
    if problem is None:
        return None
    code: Code = problem["code"] if problem.get("code") in CODES else "UNKNOWN"
    return Error(code, problem.get("message", ""), problem.get("details"), problem.get("not_started", False))


def error_of(exception: BaseException) -> Error:
    """Returns the status that another process is given for an exception."""
    if isinstance(exception, Error):
        return Error(exception.code, exception.message, exception.details)
    return Error("UNKNOWN", f"{type(exception).__name__}: {exception}")
