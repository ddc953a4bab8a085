"""Uses a gateway with A11's client for Python, and prints a line for each step."""

import asyncio
import json
import os
import sys
import urllib.request
from collections.abc import Awaitable, Callable

import a11
from a11.actions import describe
from a11.client.connection import GatewayConnection
from a11.sdk import flow_tools
from a11.sdk.llm import Interaction
from a11.status import StatusException

URL = sys.argv[1]
registry = a11.ActionRegistry()
cancelled = asyncio.Event()
Handler = Callable[[a11.Action], Awaitable[None]]


def served(handler: Handler) -> Handler:
    """Serves a handler with the streams "input" and "output"."""
    ports = {"inputs": {"input": {"type": "text/plain"}}, "outputs": {"output": {"type": "text/plain"}}}
    registry.register(handler.__name__, a11.ActionSchema.model_validate({"name": handler.__name__, **ports}), handler)
    return handler


@served
async def shout(action: a11.Action) -> None:
    async for word in action["input"]:
        await action["output"].put(word + "!")
    await action["output"].finalize(wait=True)


@served
async def role_of(action: a11.Action) -> None:
    said = await action["input"].consume(Interaction)
    await action["output"].finalize(f"{said.role.value} {a11.from_chunk(said.content[0])}", wait=True)


@served
async def refuse(action: a11.Action) -> None:
    raise a11.Status(code=a11.StatusCode.NOT_FOUND, message="no such thing").to_exception()


@served
async def hang(action: a11.Action) -> None:
    try:
        await action["output"].put("begun")
        await asyncio.Event().wait()
    finally:
        cancelled.set()


async def start(connection: GatewayConnection, schema: a11.ActionSchema, **inputs: object) -> a11.Action:
    session = connection.session
    call = a11.Action(schema).bind_node_map(session.node_map).bind_session(session).bind_stream(connection.stream)
    await call.call()
    for name in schema.inputs:
        await call[name].finalize(inputs.get(name))
    return call


def schema_of(name: str) -> a11.ActionSchema:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(URL.replace("ws", "http", 1).replace("/a11", "/actions/" + name)) as answer:
        return describe.schema_from_json(json.load(answer)["actions"][0])


async def flow(connection: GatewayConnection, body: str) -> object:
    source = f"flow main {{\nout r: string stream\n{body}\n}}"
    call = await start(connection, flow_tools.FLOW_RUN_SCHEMA, source=source)
    try:
        await call.wait()
    except StatusException as error:
        return f"{error.status.code.name}: {error.status.message}"
    return (await call["result"].next_object())["r"]


async def main() -> None:
    connection = await GatewayConnection.connect(URL, registry=registry)
    await connection.probe()
    call = await start(connection, schema_of("upper"), text="héllo")
    print("unary:", await call["result"].consume(str))
    call = await start(connection, schema_of("tick"), count=3000, every="0s")
    print("stream:", sum([tick async for tick in call["ticks"]]))
    call = await start(connection, schema_of("sleep"), duration="soon")
    try:
        await call.wait()
    except StatusException as error:
        print("failure:", error.status.code.name)

    print(
        "back:",
        await flow(connection, 'u = call upper(text: "a")\ns = call shout(input: u.result then "b")\ns.output -> r'),
    )
    many = """t = call tick(count: 40, every: "0s")
    n = node()
    for i in t.ticks parallel 8 {
      s = call shout(input: text(i))
      s.output -> n
    }
    n | count | text -> r"""
    print("many:", await flow(connection, many))
    long = (
        't = call tick(count: 2000, every: "0s")\ns = call shout(input: t.ticks | text)\ns.output | count | text -> r'
    )
    print("long:", await flow(connection, long))
    tagged = 'a11.sdk.Interaction{role: "user", content: [to_chunk({text: "hi"})]}'
    print("tagged:", await flow(connection, f"s = call role_of(input: {tagged})\ns.output -> r"))
    print("refused:", await flow(connection, "s = call refuse()\ns.output -> r"))
    print("unknown:", await flow(connection, "s = call nothing()"))
    print(
        "cancel:",
        await flow(connection, "s = try call hang()\nif (s.output | first 1) { cancel s }\ns.status.code -> r"),
    )
    await cancelled.wait()
    await connection.aclose()
    print("closed", flush=True)
    os._exit(0)  # the threads of a11-kit sometimes abort an interpreter that shuts down


asyncio.run(main())
