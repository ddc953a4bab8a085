"""The frames of the socket protocol, as tuples. docs/reference/socket-protocol.md describes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Final

import msgpack

from ._errors import CODES, Code, Error

# A frame that was read has bytes in place of every string, and may be short or hold nils: see fields.
Frame = tuple[Any, ...]

VERSION: Final = 1

RESET: Final = 8
START: Final = 16
DATA: Final = 18
END: Final = 19
CREDIT: Final = 20
CANCEL: Final = 21
FINISH: Final = 22
HELLO: Final = 48

# How a port ends.
COMPLETE: Final = 2
ABORTED: Final = 3

LOG_PORT: Final = -1

WINDOW_BYTES: Final = 256 << 10
WINDOW_VALUES: Final = 4096
MAX_VALUE: Final = 64 << 20
MAX_PIECE: Final = 512 << 10
MAX_RUN: Final = 32 << 10
MAX_PAIRS: Final = 1024
MAX_PAIRS_SIZE: Final = 128 << 10
# In characters, so that the UTF-8 of a message or a log record stays within 1 MiB.
MAX_TEXT: Final = 256 << 10

_MISSING: Final = (None,) * 16


def fields(frame: Frame, count: int) -> Frame:
    """Returns the count fields that follow a frame's kind and ref, with None for those left out."""
    return (frame + _MISSING)[2 : 2 + count]


def text(field: bytes | None) -> str:
    return field.decode(errors="replace") if field else ""


def text_pairs(field: Mapping[bytes, bytes] | None) -> dict[str, str]:
    return {text(key): text(value) for key, value in field.items()} if field else {}


def pairs_size(pairs: Mapping[str, str] | Mapping[str, bytes]) -> int:
    parts: list[str | bytes] = [*pairs.keys(), *pairs.values()]
    return sum(len(part.encode(errors="replace") if isinstance(part, str) else part) for part in parts)


def pairs_fit(pairs: Mapping[str, str] | Mapping[str, bytes]) -> bool:
    return len(pairs) <= MAX_PAIRS and pairs_size(pairs) <= MAX_PAIRS_SIZE


def status(error: Error) -> Frame:
    details = error.details if pairs_fit(error.details) else {"dropped": "the details were over their limit"}
    return CODES.index(error.code) + 1, error.message[:MAX_TEXT], error.not_started, details


def read_status(frame: Frame, at: int) -> Error | None:
    """Returns the error whose four fields begin at the given index of frame, or None for success."""
    if len(frame) <= at or not frame[at]:
        return None
    number, message, not_started, details = fields(frame[at - 2 :], 4)
    code: Code = CODES[number - 1] if 0 < number <= len(CODES) else "UNKNOWN"
    return Error(code, text(message), text_pairs(details), bool(not_started))


def shape(action: str, inputs: Mapping[str, bool], outputs: Mapping[str, bool], idempotent: bool = False) -> bytes:
    """Encodes the ports that a call uses. Each name maps to whether its port is unary."""
    streams = [[name for name, unary in ports.items() if not unary] for ports in (inputs, outputs)]
    return msgpack.packb([action, list(inputs), list(outputs), *streams, idempotent])


def action_of(encoded_shape: bytes) -> str:
    return text(msgpack.unpackb(encoded_shape, raw=True)[0])


def value(
    ref: int, port: int, media_type: str, data: bytes, time: int = 0, attributes: Mapping[str, str] | None = None
) -> list[Frame]:
    """Returns the Data frames of one value."""
    if len(data) <= MAX_PIECE and not time and not attributes:
        return [(DATA, ref, port, media_type, data)]
    view = memoryview(data)
    frames: list[Frame] = []
    for start in range(0, len(data) or 1, MAX_PIECE):
        more = start + MAX_PIECE < len(data)
        extras = () if more else (time, attributes)
        frames.append((DATA, ref, port, media_type, view[start : start + MAX_PIECE], 0, more, *extras))
    return frames


def pack_run(packer: msgpack.Packer, values: Sequence[bytes]) -> bytes:
    """Returns values as bins one after another, which is an array without its header."""
    return packer.pack(values)[len(packer.pack_array_header(len(values))) :]


def unpack_run(data: bytes, count: int) -> list[bytes]:
    values: list[bytes] = msgpack.unpackb(b"\xdd" + count.to_bytes(4, "big") + data, raw=True)
    return values
