import dataclasses
from typing import Any, Literal

import pydantic
import pytest

import actionmesh as am

RAW, WRITTEN = b"\xfb\xff\xfe", "+//+"


class Image(pydantic.BaseModel):
    kind: Literal["image"]
    data: bytes = pydantic.Field(max_length=3)


class Text(pydantic.BaseModel):
    kind: Literal["text"]
    data: str


@dataclasses.dataclass
class Tree:
    parts: list[Image | Text]
    own: pydantic.Base64Bytes
    pair: tuple[str, bytes | None]
    children: "dict[str, Tree]"


@am.action
async def copy(trees: list[Tree]) -> list[Tree]:
    leaf = trees[0].children["a"]
    assert [leaf.parts[0].data, leaf.parts[1].data, leaf.own, leaf.pair] == [RAW, WRITTEN, RAW, (WRITTEN, RAW)]
    return trees


@am.action
async def loose(value: Any) -> dict[str, Any]:
    return {"given": value, "made": [RAW]}


def tree(data, **children):
    parts = [{"kind": "image", "data": data}, {"kind": "text", "data": WRITTEN}]
    return {"parts": parts, "own": WRITTEN, "pair": [WRITTEN, data], "children": children}


async def test_bytes_inside_json_are_standard_base64(mesh):
    await mesh.serve(copy, loose)
    written = [tree(WRITTEN, a=tree(WRITTEN))]
    assert await mesh.call("copy", {"trees": written}) == {"output": written}
    assert await mesh.call("copy", {"trees": [tree(RAW, a=tree(RAW))]}) == {"output": written}
    given = await mesh.call("loose", {"value": [Image(kind="image", data=RAW)]})
    assert given == {"output": {"given": [{"kind": "image", "data": WRITTEN}], "made": [WRITTEN]}}
    with pytest.raises(am.Error, match=r"INVALID_ARGUMENT.*base64"):
        await mesh.call("copy", {"trees": [tree("not base64!")]})


async def test_a_typed_call_gets_bytes_back(mesh):
    @am.action
    async def flip(images: list[Image]) -> list[Image]:
        return [Image(kind="image", data=image.data[::-1]) for image in images]

    await mesh.serve(flip)
    assert (await mesh.remote(flip)([Image(kind="image", data=RAW)]))[0].data == RAW[::-1]
    schema = (await mesh.describe("flip")).inputs["images"].json_schema
    assert schema["items"]["properties"]["data"]["contentEncoding"] == "base64"
