"""Carries OpenTelemetry's context in headers, in a program that has imported OpenTelemetry."""

from __future__ import annotations

import sys
from collections.abc import Mapping

_PREFIX = "x-otel-"


def headers() -> dict[str, bytes]:
    """Returns the headers that make a call a child of the current span."""
    if "opentelemetry.trace" not in sys.modules:
        return {}
    from opentelemetry import propagate

    carrier: dict[str, str] = {}
    propagate.inject(carrier)
    return {_PREFIX + name: value.encode() for name, value in carrier.items()}


def join(call_headers: Mapping[bytes, bytes]) -> None:
    """Makes the call's span the current one. A handler's task has a context of its own, so nothing is undone."""
    if "opentelemetry.trace" not in sys.modules:
        return
    from opentelemetry import context, propagate

    pairs = ((name.decode(), value.decode(errors="replace")) for name, value in call_headers.items())
    carrier = {name.removeprefix(_PREFIX): value for name, value in pairs if name.startswith(_PREFIX)}
    context.attach(propagate.extract(carrier))
