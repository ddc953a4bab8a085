"""The two ends of a port: values as Data frames one way, and credit the other."""

from __future__ import annotations

import asyncio
import functools
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Any, Final

from . import _frames
from ._errors import Code, Error
from ._frames import COMPLETE, CREDIT, DATA, END, MAX_RUN, WINDOW_BYTES, WINDOW_VALUES, Frame
from ._outbox import Outbox, Run
from ._schema import PortSchema, encode, misfit
from ._values import MISFITS, Chunk, Decode, kind_of

# A value or a run as it arrived: media type, data, the number of packed values or 0, time, attributes.
Segment = tuple[bytes, bytes, int, int, "dict[bytes, bytes] | None"]

# A reader that has consumed a quarter of the first window widens it to this many.
_WINDOWS: Final = 4
_MAX_PACKED_VALUE: Final = 4096
# How long a writer that never has to wait keeps the loop. It is above the interpreter's switch interval, since a loop
# that gives up the GIL more often, and only for an instant, starves the threads of a carrier.
_TURN_SECONDS: Final = 0.006


class Waiters:
    """Like asyncio.Event, but it costs nothing until someone waits."""

    __slots__ = ("_futures",)
    _futures: list[asyncio.Future[None]] | None

    async def _changed(self) -> None:
        future = asyncio.get_running_loop().create_future()
        self._futures = [*(other for other in self._futures or () if not other.done()), future]
        await future

    def _notify(self) -> None:
        futures, self._futures = self._futures, None
        for future in futures or ():
            if not future.done():
                future.set_result(None)


class InPort(Waiters):
    """The receiving end. It holds at most a window, unless it is told to gather."""

    __slots__ = (
        "_gathered",
        "_index",
        "_owed_bytes",
        "_owed_values",
        "_pieces",
        "_ref",
        "_room",
        "_widened",
        "discarding",
        "end",
        "error",
        "misfit_code",
        "outbox",
        "schema",
        "segments",
    )

    def __init__(self, outbox: Outbox, ref: int, index: int, schema: PortSchema, misfit_code: Code) -> None:
        self.outbox = outbox
        self._ref = ref
        self._index = index
        self._futures = None
        self._pieces: list[bytes] | None = None
        self._owed_bytes = self._owed_values = 0
        self._widened = False
        # While it gathers, how many more bytes it may hold. The first _gathered segments have had their credit.
        self._room: float | None = None
        self._gathered = 0
        self.schema = schema
        self.misfit_code: Code = misfit_code
        self.segments: deque[Segment] = deque()
        self.discarding = False
        self.end = 0
        self.error: Error | None = None

    def receive(self, frame: Frame) -> None:
        segment: Segment
        if len(frame) == 5 and not self._pieces:
            segment = (frame[3], frame[4] or b"", 0, 0, None)
        else:
            _, media_type, data, packed, more, time, attributes = _frames.fields(frame, 7)
            segment = (media_type, data or b"", packed or 0, time or 0, attributes)
            if more or self._pieces:
                pieces = self._pieces = self._pieces or []
                pieces.append(segment[1])
                if more:
                    return
                self._pieces = None
                segment = (media_type, b"".join(pieces), *segment[2:])
        if self.discarding:
            self._credit(segment)
        elif not self.end:
            self.segments.append(segment)
            if self._room is not None:
                self._gather_held()
            if self._futures:
                self._notify()

    def finish(self, end: int, error: Error | None) -> None:
        if self.end:
            return
        if self._pieces and not error:
            error = Error("DATA_LOSS", f"{self.schema._label} ended within a value")
        self.end, self.error = end, error
        if self._futures:
            self._notify()

    def gather(self, room: float) -> None:
        """Lets the writer go on while nobody reads. Past room bytes the values are dropped, and the port fails."""
        if self._room is None or room > self._room:
            self._room = room
            self._gather_held()

    def stop_gathering(self) -> None:
        self._room = None

    def _gather_held(self) -> None:
        assert self._room is not None
        while self._gathered < len(self.segments):
            segment = self.segments[self._gathered]
            self._gathered += 1
            self._room -= len(segment[1]) + 128
            self._credit(segment)
        if self._room < 0:
            self.discard()
            self.fail(Error("RESOURCE_EXHAUSTED", f"too much of {self.schema._label} lay unread; read or discard it"))

    def discard(self) -> None:
        self.discarding = True
        while self.segments:
            self.take()

    def fail(self, error: Error) -> Error:
        self.end, self.error = _frames.ABORTED, error
        self._notify()
        return error

    async def wait(self) -> None:
        """Waits for a segment, or for the end."""
        while not self.segments and not self.end:
            await self._changed()

    async def wait_for_end(self) -> None:
        while not self.end:
            await self._changed()

    def take(self) -> Segment:
        segment = self.segments.popleft()
        if self._gathered:
            self._gathered -= 1
        elif not self.end:
            self._credit(segment)
        return segment

    def _credit(self, segment: Segment) -> None:
        _, data, packed, _, attributes = segment
        self._owed_bytes += len(data)
        self._owed_values += packed or 1
        if attributes:
            self._owed_bytes += sum(len(key) + len(value or b"") for key, value in attributes.items())
        if self._owed_bytes < WINDOW_BYTES // 4 and self._owed_values < WINDOW_VALUES // 4:
            return
        if not self._widened:
            self._widened = True
            self._owed_bytes += (_WINDOWS - 1) * WINDOW_BYTES
            self._owed_values += (_WINDOWS - 1) * WINDOW_VALUES
        self.outbox.send([(CREDIT, self._ref, self._index, self._owed_bytes, self._owed_values)])
        self._owed_bytes = self._owed_values = 0

    def unpack(self, segment: Segment) -> tuple[list[bytes], Decode]:
        """Returns the encoded values of a segment, and the function that decodes them."""
        media_type, data, packed, time, attributes = segment
        codec = self.schema._codec
        decode: Decode
        if codec.whole_chunks:
            decode = functools.partial(
                Chunk, type=_frames.text(media_type), attributes=_frames.text_pairs(attributes), time_ns=time
            )
        else:
            decode = codec.decoder(kind_of(media_type))
        return _frames.unpack_run(data, packed) if packed else [data], decode

    def values(self) -> list[Any]:
        """Returns all values of a port that has ended, and leaves them in it."""
        if self.error:
            raise self.error
        decoded: list[Any] = []
        try:
            for segment in self.segments:
                values, decode = self.unpack(segment)
                decoded += map(decode, values)
        except MISFITS as cause:
            raise misfit(self.schema, self.misfit_code, cause) from cause
        if self.schema.unary and decoded:
            if len(decoded) > 1:
                raise Error(self.misfit_code, f"{self.schema._label} takes one value, and got {len(decoded)}")
            if self.end != COMPLETE:
                raise Error("FAILED_PRECONDITION", f"{self.schema._label} was closed before its value was complete")
        return decoded


def value_frames(ref: int, index: int, schema: PortSchema, encoded: bytes | Chunk) -> list[Frame]:
    data = encoded.data if isinstance(encoded, Chunk) else encoded
    if len(data) > _frames.MAX_VALUE:
        message = f"a value of {len(data)} bytes for {schema._label} is over the limit of 64 MiB; send it as a stream"
        raise Error("RESOURCE_EXHAUSTED", message)
    if not isinstance(encoded, Chunk):
        return _frames.value(ref, index, schema.type, data)
    attributes = {str(key): str(value) for key, value in encoded.attributes.items()}
    if not _frames.pairs_fit(attributes):
        raise Error("RESOURCE_EXHAUSTED", f"the attributes of a value for {schema._label} are over their limit")
    return _frames.value(ref, index, str(encoded.type or schema.type), bytes(data), int(encoded.time_ns), attributes)


class OutPort(Waiters):
    """The sending end. One thread at a time may write, and it need not be the loop's."""

    __slots__ = (
        "_encode",
        "_granted_bytes",
        "_granted_values",
        "_index",
        "_misfit_code",
        "_ref",
        "_run",
        "_run_limit",
        "_sent_bytes",
        "_sent_values",
        "_turn_ends",
        "before_waiting",
        "ended",
        "outbox",
        "schema",
        "stopped",
    )

    def __init__(self, outbox: Outbox, ref: int, index: int, schema: PortSchema, misfit_code: Code) -> None:
        self._ref = ref
        self._index = index
        self._futures = None
        self._encode = schema._codec.encode
        self._misfit_code: Code = misfit_code
        # The loop counts what is granted and the writer what is sent, so that neither needs a lock.
        self._granted_bytes, self._granted_values = WINDOW_BYTES, WINDOW_VALUES
        self._sent_bytes = self._sent_values = 0
        # The run takes values until _sent_bytes reaches the limit.
        self._run = Run(())
        self._run_limit = 0
        self._turn_ends = 0.0
        self.outbox = outbox
        self.schema = schema
        self.before_waiting: Callable[[], None] | None = None
        self.ended = False
        # What a write raises from now on.
        self.stopped: BaseException | None = None

    @property
    def sent_values(self) -> int:
        return self._sent_values

    def has_room(self) -> bool:
        return self._sent_values < self._granted_values and self._sent_bytes < self._granted_bytes

    def write(self, value: object) -> bool:
        """Sends a value, for which there must be room. It reports whether the writer should now pause."""
        if self.stopped:
            raise self.stopped.with_traceback(None)
        try:
            data = self._encode(value)
        except MISFITS as cause:
            raise misfit(self.schema, self._misfit_code, cause) from cause
        if type(data) is bytes and (size := len(data)) <= _MAX_PACKED_VALUE:
            sent = self._sent_bytes + size + (2 if size < 256 else 3)
            if sent > self._run_limit:
                self._run = Run((DATA, self._ref, self._index, self.schema.type))
                self._run_limit = self._sent_bytes + MAX_RUN
            run = self._run
            run.values.append(data)
            if not run.queued:
                run.queued = True
                self.outbox.send((run,))
        else:
            sent = self._sent_bytes + self._send_alone(data)
        self._sent_bytes = sent
        self._sent_values = count = self._sent_values + 1
        return count >= self._granted_values or sent >= self._granted_bytes or monotonic() > self._turn_ends

    def _send_alone(self, encoded: bytes | Chunk) -> int:
        """Sends a value in frames of its own, and returns its cost in bytes."""
        frames = value_frames(self._ref, self._index, self.schema, encoded)
        self._run_limit = 0
        self.outbox.send(frames)
        if isinstance(encoded, Chunk):
            return len(encoded.data) + _frames.pairs_size({str(k): str(v) for k, v in encoded.attributes.items()})
        return len(encoded)

    def write_only_value(self, value: object) -> None:
        if self.stopped:
            raise self.stopped.with_traceback(None)
        self._send_alone(encode(self.schema, value, self._misfit_code))
        self.finish(None)

    def begin_turn(self) -> None:
        self._turn_ends = monotonic() + _TURN_SECONDS

    async def pause(self) -> None:
        """Gives the loop a turn, in which values leave and a cancellation can arrive."""
        await asyncio.sleep(0)
        self.begin_turn()

    async def wait_for_room(self) -> None:
        while not self.stopped and not self.has_room():
            if self.before_waiting:
                self.before_waiting()
            await self._changed()

    def grant(self, size: int, values: int) -> None:
        self._granted_bytes += size
        self._granted_values += values
        self._notify()

    def finish(self, error: Error | None) -> None:
        """Ends the port as complete, or aborts it."""
        if self.ended or self.stopped:
            return
        self.ended = True
        end = (_frames.ABORTED, *_frames.status(error)) if error else (COMPLETE,)
        self.outbox.send([(END, self._ref, self._index, *end)])
        self.stop(Error("FAILED_PRECONDITION", f"{self.schema._label} has ended"))

    def stop(self, reason: BaseException) -> None:
        self.stopped = self.stopped or reason
        self._notify()
