"""Log records and progress, between the module logging and a call's log port."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Mapping

from . import _frames

# The SDK's own log. It stays in this process, since a traceback is not for a caller.
logger = logging.getLogger("actionmesh")

_LEVELS = {
    "critical": logging.CRITICAL,
    "error": logging.ERROR,
    "warning": logging.WARNING,
    "info": logging.INFO,
    "debug": logging.DEBUG,
}
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_MAX_ATTRIBUTE = 2048
_formatter = logging.Formatter()


@dataclasses.dataclass(frozen=True)
class Progress:
    """How far a handler has come. The total is 0 if it is unknown, and the action may be a nested one."""

    done: float
    total: float
    message: str
    action: str


def wire_level(level: int) -> int:
    """Converts a level of logging, where info is 20 and they lie 10 apart, to the mesh's 0 and 4."""
    return (level - logging.INFO) * 4 // 10


def to_wire(record: logging.LogRecord) -> tuple[str, dict[str, str]]:
    """Returns a record's text and attributes."""
    attributes = {
        key: str(value)[:_MAX_ATTRIBUTE] for key, value in vars(record).items() if key not in _STANDARD_FIELDS
    }
    if not _frames.pairs_fit(attributes):
        attributes = {"dropped": "the attributes were over their limit"}
    attributes["level"] = next((name for name, level in _LEVELS.items() if record.levelno >= level), "debug")
    attributes |= {"logger": record.name, "file": record.pathname, "lineno": str(record.lineno)}
    return _formatter.format(record), attributes


def from_wire(text: str, time_ns: int, attributes: Mapping[str, str]) -> logging.LogRecord | Progress:
    action = attributes.get("action", "")
    if attributes.get("channel") == "progress":
        return Progress(float(attributes.get("done", 0)), float(attributes.get("total", 0)), text, action)
    level = _LEVELS.get(attributes.get("level", ""), logging.INFO)
    record = logging.LogRecord(attributes.get("logger", action), level, attributes.get("file", ""), 0, text, None, None)
    if attributes.get("lineno", "").isdecimal():
        record.lineno = int(attributes["lineno"])
    if time_ns:
        record.created, record.msecs = time_ns / 1e9, time_ns // 1_000_000 % 1000
    vars(record).update({key: value for key, value in attributes.items() if not hasattr(record, key)})
    return record
