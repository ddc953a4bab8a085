import dataclasses
import decimal
import enum
import threading
from collections.abc import AsyncIterator, Iterator
from typing import Annotated, Any, Literal

import pydantic
import pytest
from typing_extensions import NotRequired, TypedDict

import actionmesh as am
from actionmesh import _docstring


class Word(pydantic.BaseModel):
    text: str
    start: float | None = None


class Tree(pydantic.BaseModel):
    children: list["Tree"] = []


class Colour(enum.Enum):
    RED = "red"


def schema(function):
    return function.__actionmesh__.schema


def ports(side):
    return {name: (port.type, port.unary, port.required) for name, port in side.items()}


def test_a_signature_gives_the_ports():
    @dataclasses.dataclass
    class Summary:
        count: int
        note: str | None

    @am.action(autofill={"key": "secret"})
    async def transcribe(
        audio: Annotated[am.Reader[bytes], am.Port(type="audio/wav")],
        words: am.Writer[Word],
        ctx: am.Context,
        key,
        speakers: int | None,
        model: Literal["tiny", "base"],
        tenant: Annotated[str, am.Header("X-Tenant")],
        lang: str = "en",
        beams: int = pydantic.Field(5, ge=1, description="How many."),
    ) -> Summary:
        """Speech to words.

        Args:
            lang: A BCP 47
                tag.
        """

    got = schema(transcribe)
    assert got.description == "Speech to words."
    assert ports(got.inputs) == {
        "audio": ("audio/wav", False, False),
        "speakers": ("application/json", True, False),
        "model": ("application/json", True, True),
        "lang": ("text/plain", True, False),
        "beams": ("application/json", True, False),
    }
    assert ports(got.outputs) == {
        "words": ("application/json", False, False),
        "count": ("application/json", True, True),
        "note": ("text/plain", True, False),
    }
    assert got.inputs["lang"].description == "A BCP 47 tag."
    assert got.inputs["lang"].json_schema == {"type": "string", "default": "en"}
    assert got.inputs["beams"].json_schema == {"type": "integer", "minimum": 1, "default": 5}
    assert got.inputs["speakers"].json_schema == {"type": ["null", "integer"]}
    assert got.headers == [{"name": "x-tenant", "description": "", "required": True}]
    assert "secret" not in str(got.to_json())


def test_json_schemas_stand_alone():
    @am.action
    def plant(tree: Tree, words: list[Word], colour: Colour) -> Any: ...

    assert "$ref" not in str(schema(plant).to_json())
    assert schema(plant).inputs["words"].json_schema["items"]["required"] == ["text"]


@pytest.mark.parametrize(
    "docstring",
    [
        "Adds.\n\nArgs:\n    a (int): The first\n        one.\n\nReturns:\n    The sum.",
        "Adds.\n\n:param int a: The first\n    one.\n:returns: The sum.",
        "Adds.\n\nParameters\n----------\na : int\n    The first\n    one.\n",
    ],
)
def test_docstrings(docstring):
    assert _docstring.parse(docstring) == ("Adds.", {"a": "The first one."})


def untyped(text): ...
def starred(*texts: str): ...
def positional(text: str, /): ...
def opaque(lock: threading.Event): ...
def undefined(word: "Nowhere"): ...  # noqa: F821
def no_yield() -> Iterator[str]: ...
def nested(words: list[am.Reader[str]]): ...
def optional(words: am.Writer[str] | None = None): ...
def clash(output: am.Writer[str]) -> int: ...
def mistyped(count: Annotated[int, am.Port(type="audio/wav")]): ...
async def blocks(words: am.blocking.Reader[str]): ...
async def not_a_stream() -> str:
    yield ""


@pytest.mark.parametrize(
    ("function", "options", "remedy"),
    [
        (untyped, {}, "as in `text: str`"),
        (starred, {}, "list each parameter"),
        (positional, {}, "remove the /"),
        (opaque, {}, "Event, which cannot travel"),
        (undefined, {}, "define or import it above"),
        (no_yield, {}, "has no yield"),
        (nested, {}, "a parameter of its own"),
        (optional, {}, "a parameter of its own"),
        (clash, {}, 'a second output named "output"'),
        (mistyped, {}, "carries only str or bytes"),
        (blocks, {}, "would block the event loop"),
        (not_a_stream, {}, "-> AsyncIterator[T]"),
        (lambda: None, {}, "choose another with name="),
        (untyped, {"idempotant": True}, 'did you mean "idempotent"?'),
        (untyped, {"tags": "chat"}, 'tags=["chat"]'),
        (untyped, {"lines": "output"}, 'lines=["output"]'),
        (untyped, {"slots": 0}, "above zero"),
        (untyped, {"autofill": {"txt": ""}}, "not a parameter"),
    ],
)
def test_a_mistake_says_how_to_mend_it(function, options, remedy):
    with pytest.raises(TypeError) as caught:
        am.action(**options)(function)
    assert remedy in str(caught.value)


async def test_all_metadata_reaches_the_mesh(bridged):
    metadata = {
        "title": "T",
        "tool_name": "tool",
        "version": "v2",
        "tags": ["a"],
        "idempotent": True,
        "read_only": True,
        "destructive": False,
        "open_world": True,
        "scopes": ["read"],
        "internal": True,
    }

    @am.action(timeout=2.5, json_fields={"output": "$"}, headers=[am.Header("x-a", default="1")], **metadata)
    async def described() -> int: ...

    await bridged.serve(described)
    got = await bridged.describe("described")
    assert got.metadata == {**metadata, "timeout_seconds": 2.5}
    assert (got.json_fields, got.headers[0]["default"]) == ({"output": "$"}, "1")


async def test_values_keep_their_types(bridged):
    class Mixed(TypedDict):
        colour: Colour
        price: decimal.Decimal
        packed: Annotated[dict[str, bytes], am.Port(type="application/x-msgpack")]
        big: int
        raw: am.Chunk
        absent: NotRequired[str]

    @am.action
    async def mix(colour: Colour, price: decimal.Decimal, raw: am.Chunk, key: str, note: str | None) -> Mixed:
        assert (key, note) == ("k", None)
        return {"colour": colour, "price": price, "packed": {"k": b"\xff"}, "big": 2**63 + 1, "raw": raw}

    @am.action
    async def words(texts: AsyncIterator[str]) -> AsyncIterator[Word]:
        async for text in texts:
            yield Word(text=text)

    await bridged.serve(mix, words)
    raw = am.Chunk(b"x" * 600_000, "image/png", {"a": "b"}, 5)
    got = await bridged.remote(mix)(Colour.RED, decimal.Decimal("1.10"), raw, "k", None)
    want = {"colour": Colour.RED, "price": decimal.Decimal("1.10"), "packed": {"k": b"\xff"}, "big": 2**63 + 1}
    assert got == {**want, "raw": raw}
    assert [word async for word in bridged.remote(words)(am.Reader.of(["a"]))] == [Word(text="a")]
    assert await bridged.call("words", {"texts": ["a"]}) == {"output": [{"text": "a", "start": None}]}
