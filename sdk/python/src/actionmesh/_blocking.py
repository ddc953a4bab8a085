"""The blocking forms of streams and calls, for programs with no event loop and for handlers on threads."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from typing_extensions import Unpack

from . import _call, _caller, _durable
from ._call import Inputs
from ._caller import Action
from ._durable import Event
from ._errors import Error
from ._options import CallOptions, SubmitOptions
from ._schema import Schema
from ._streams import PortReader, PortWriter
from ._threads import Portal, on_thread

if TYPE_CHECKING:
    from . import _context

P = ParamSpec("P")
T = TypeVar("T")


class Reader(Generic[T]):
    """A stream to read with `for`. A stream that was cut raises Error after the values that did arrive."""

    def __init__(self, portal: Portal, reader: PortReader[T]) -> None:
        self._portal = portal
        self._reader = reader

    def __iter__(self) -> Reader[T]:
        return self

    def __next__(self) -> T:
        self._portal.check()
        if not self._reader.held:
            self._reader.port.outbox.flush()  # the next value may be the answer to what this thread has just written
            if not self._portal.run(self._reader.fill):
                raise StopIteration
        return self._reader.pop()

    def discard(self) -> None:
        """Drops the rest of the stream, so that its writer never waits."""
        self._portal.soon(self._reader.discard)


class Writer(Generic[T]):
    """A stream to write from a thread."""

    def __init__(self, portal: Portal, writer: PortWriter[T]) -> None:
        self._portal = portal
        self._writer = writer
        self._lock = threading.Lock()

    def put(self, value: T) -> None:
        """Sends a value. It blocks while the reader is behind."""
        port = self._writer.port
        with self._lock:
            self._portal.check()
            if port.schema.unary or not port.has_room():
                self._portal.run(lambda: self._writer.put(value))
            elif port.write(value):
                port.outbox.flush()
                port.begin_turn()

    def close(self, error: Error | None = None) -> None:
        """Ends the stream as complete, or aborts it with an error."""
        self._portal.run(lambda: self._writer.close(error))


class Call:
    """The blocking form of actionmesh.Call."""

    def __init__(self, portal: Portal, call: _call.Call) -> None:
        self._portal = portal
        self._call = call
        self._writers: dict[str, Writer[Any]] = {}

    def input(self, name: str) -> Writer[Any]:
        if name not in self._writers:
            self._writers[name] = Writer(self._portal, self._on_loop(lambda: self._call.input(name)))
        return self._writers[name]

    def output(self, name: str) -> Reader[Any]:
        return Reader(self._portal, self._on_loop(lambda: self._call.output(name)))

    def cancel(self) -> None:
        self._on_loop(self._call.cancel)

    def result(self) -> dict[str, Any]:
        return self._portal.run(self._call.result)

    def wait(self) -> dict[str, Any]:
        return self._portal.run(self._call.wait)

    def _on_loop(self, function: Callable[[], object]) -> Any:
        async def run() -> object:
            return function()

        return self._portal.run(run)


class Attachment:
    """The blocking form of actionmesh.Attachment."""

    def __init__(self, portal: Portal, attachment: _durable.Attachment) -> None:
        self._portal = portal
        self._attachment = attachment

    def __iter__(self) -> Iterator[Event]:
        return _pull(self._portal, self._attachment.__aiter__())

    def output(self, name: str) -> Iterator[Any]:
        return _pull(self._portal, self._attachment.output(name))

    def result(self) -> dict[str, Any]:
        return self._portal.run(self._attachment.result)


class Caller:
    """The blocking forms of the calls of actionmesh.Mesh. Any number of threads may use them."""

    def __init__(self, portal: Portal, caller: _caller.Caller) -> None:
        self._portal = portal
        self._caller = caller

    def _route(self) -> tuple[Portal, _caller.Caller]:
        return self._portal, self._caller

    def call(self, action: Action, inputs: Inputs | None = None, **options: Unpack[CallOptions]) -> dict[str, Any]:
        portal, caller = self._route()
        return portal.run(lambda: caller.call(action, _off_loop(inputs), **options))

    def stream(
        self, action: Action, inputs: Inputs | None = None, *, port: str | None = None, **options: Unpack[CallOptions]
    ) -> Generator[Any, None, None]:
        portal, caller = self._route()
        call = portal.run(lambda: caller._begin_stream(action, _off_loop(inputs), port, options))
        try:
            yield from Reader[Any](portal, PortReader(call.in_ports[0]))
            portal.run(call.wait)
        except Error as error:
            caller._was_stale(action, error)
            raise call.error or error from error.__cause__
        finally:
            portal.soon(call.leave)

    @contextlib.contextmanager
    def start(self, action: Action, inputs: Inputs | None = None, **options: Unpack[CallOptions]) -> Iterator[Call]:
        portal, caller = self._route()
        call = portal.run(lambda: caller._begin_open(action, _off_loop(inputs), options))
        try:
            yield Call(portal, call)
        finally:
            portal.soon(call._leave)

    def submit(self, action: Action, inputs: Inputs | None = None, **options: Unpack[SubmitOptions]) -> str:
        portal, caller = self._route()
        return portal.run(lambda: caller.submit(action, _off_loop(inputs), **options))

    def attach(self, id: str, *, after: str | None = None) -> Attachment:
        portal, caller = self._route()
        return Attachment(portal, caller.attach(id, after=after))

    def describe(self, name: str, **options: Unpack[CallOptions]) -> Schema:
        portal, caller = self._route()
        return portal.run(lambda: caller.describe(name, **options))


class Context(Caller):
    """The blocking forms of the methods of actionmesh.Context that wait."""

    def __init__(self, portal: Portal, context: _context.Context[Any]) -> None:
        super().__init__(portal, context)
        self._context = context

    def delivered(self, port: str | None = None) -> list[Any]:
        return self._portal.run(lambda: self._context.delivered(port))

    def step(self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._portal.run(lambda: self._context.step(name, function, *args, **kwargs))

    def step_call(
        self, name: str, action: Action, inputs: Inputs | None = None, **options: Unpack[CallOptions]
    ) -> dict[str, Any]:
        return self._portal.run(lambda: self._context.step_call(name, action, _off_loop(inputs), **options))

    def sleep(self, name: str, seconds: float) -> None:
        self._portal.run(lambda: self._context.sleep(name, seconds))

    def wait(
        self,
        name: str,
        type: Any = Any,
        *,
        prompt: str = "",
        schema: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> Any:
        return self._portal.run(lambda: self._context.wait(name, type, prompt=prompt, schema=schema, timeout=timeout))


def _pull(portal: Portal, values: AsyncGenerator[T, None]) -> Iterator[T]:
    """Iterates values. One that is left is closed by its loop, as any async generator is."""
    with contextlib.suppress(StopAsyncIteration):
        while True:
            yield portal.run(values.__anext__)


def _off_loop(inputs: Inputs | None) -> Inputs:
    """Moves iterators to threads, since they may block or use the mesh themselves."""
    return {name: _advance(value) if isinstance(value, Iterator) else value for name, value in (inputs or {}).items()}


async def _advance(values: Iterable[T]) -> AsyncIterator[T]:
    iterator = iter(values)
    while box := await on_thread(lambda: list(itertools.islice(iterator, 1))):
        yield box[0]
