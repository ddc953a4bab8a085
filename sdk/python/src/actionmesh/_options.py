"""The options of a call, and how they become the fields of Start."""

from __future__ import annotations

import datetime
import json
import logging
from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from . import _frames, _tracing
from ._errors import Error
from ._frames import START, Frame
from ._logs import Progress, wire_level
from ._schema import hint


class CallOptions(TypedDict, total=False):
    """What every way of calling takes as keyword arguments."""

    timeout: float | None
    """Seconds until the call fails with DEADLINE_EXCEEDED. The handler is given the deadline."""
    headers: Mapping[str, str | bytes]
    id: str
    """The call's id, which is otherwise random."""
    wait_for_worker: bool
    """Waits for a worker of the action, in place of failing with NOT_FOUND."""
    on_log: Callable[[logging.LogRecord], object]
    """Is given the handler's log records. A logger's `handle` method fits."""
    log_level: int
    """The lowest level that on_log is given, logging.INFO by default."""
    on_progress: Callable[[Progress], object]
    priority: int
    """From 1, which is served first, to 5. The default is 3."""
    tenant: str
    """Whom the call is for. Within a priority, tenants share the slots' time by their weights."""
    weight: int
    """The weight of the tenant, 1 by default. At a gateway with credentials, the credential has it."""
    affinity: str
    """Calls with one key prefer one worker."""
    version: str
    """Only workers with this version of the action take the call."""


class SubmitOptions(CallOptions, total=False):
    """What submit takes as keyword arguments. The timeout is that of the whole call."""

    key: str | None
    """One key gives one call, however often it is submitted."""
    attempts: int | None
    """An idempotent action is attempted until this many of its workers have been lost."""
    retries: int
    """How often the call runs again after an error that may pass."""
    backoff: float
    """Seconds before the first retry, 1 by default. Each later one waits twice as long."""
    after: float
    """Seconds before the call may start."""
    at: datetime.datetime
    """When the call may start. With no time zone, it is local time."""


def split_submit(options: SubmitOptions) -> tuple[dict[str, Any], CallOptions]:
    """Returns the engine's option "submit", and the options that any call has."""
    check_option_names("a call", options, SubmitOptions.__optional_keys__)
    rest: Any = dict(options)
    at = rest.pop("at", None)
    submit = {
        "key": rest.pop("key", None),
        "attempts": rest.pop("attempts", None),
        "retries": rest.pop("retries", None),
        "backoff_seconds": rest.pop("backoff", None),
        "after_seconds": rest.pop("after", None),
        "at": at and at.astimezone(datetime.timezone.utc).isoformat(),
    }
    return submit, rest


def check_option_names(owner: str, options: Mapping[str, object], known: frozenset[str]) -> None:
    for name in options:
        if name not in known:
            raise TypeError(f'{owner} has no option "{name}"{hint(name, sorted(known))}')


# The options that the engine takes as they are, in the JSON object of Start.
_ENGINE_OPTIONS = ("wait_for_worker", "priority", "tenant", "weight", "affinity", "version")


def start_frame(ref: int, shape: bytes, options: CallOptions, engine_options: Mapping[str, Any]) -> Frame:
    headers = _tracing.headers()
    if not options and not engine_options and not headers:
        return START, ref, 0, 0, 0, 0, shape
    check_option_names("a call", options, CallOptions.__optional_keys__)
    for name, value in options.get("headers", {}).items():
        if not isinstance(value, str | bytes):
            raise TypeError(f'the header "{name}" must be str or bytes, not {type(value).__name__}')
        headers[name.lower()] = value.encode(errors="surrogateescape") if isinstance(value, str) else value
    if headers and not _frames.pairs_fit(headers):
        raise Error("RESOURCE_EXHAUSTED", "the headers are over the limit of 1,024, or 128 KiB", not_started=True)
    given: Mapping[str, object] = options
    extra = {name: given[name] for name in _ENGINE_OPTIONS if name in given} | dict(engine_options)
    wants_log = "on_log" in options or "on_progress" in options
    level = options.get("log_level", logging.INFO)
    if "on_progress" in options:
        level = min(level, logging.INFO)
    call = (str(options.get("id", "")), 0, _microseconds(options.get("timeout")), headers, wants_log, wire_level(level))
    return START, ref, 0, 0, 0, 0, shape, (), *call, b"", json.dumps(extra) if extra else ""


def _microseconds(timeout: float | None) -> int:
    if timeout is None or timeout > 1e9:
        return 0
    if timeout <= 0:
        raise Error("DEADLINE_EXCEEDED", "the timeout passed before the call began", not_started=True)
    return max(1, int(timeout * 1e6))
