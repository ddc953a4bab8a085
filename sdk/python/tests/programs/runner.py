"""Runs the steps of sdk/testdata/behaviours.json on the mesh at the URL in the first argument.

Each line of the standard input is a step. What the step saw is one line of the standard output.
"""

import asyncio
import base64
import contextlib
import json
import sys

import actionmesh as am


class Runner:
    def __init__(self, mesh, stack):
        self.mesh = mesh
        self.stack = stack

    async def run(self, step):
        self.seen = {"logs": [], "progress": [], "values": []}
        try:
            await getattr(self, step["do"])(step)
        except am.Error as error:
            self.seen["error"] = vars(error)
        return self.seen

    def options(self, step):
        options = {key: step[key] for key in ("timeout", "headers") if key in step}
        if step.get("log"):
            options["on_log"] = lambda record: self.seen["logs"].append([record.levelname.lower(), record.getMessage()])
            options["on_progress"] = lambda p: self.seen["progress"].append([p.done, p.total, p.message])
        return options

    async def take(self, values, step):
        async for value in values:
            self.seen["values"].append(value)
            if len(self.seen["values"]) == step.get("take"):
                break

    async def call(self, step):
        self.seen["outputs"] = await self.mesh.call(step["action"], step.get("inputs"), **self.options(step))

    async def stream(self, step):
        await self.take(self.mesh.stream(step["action"], step.get("inputs"), port=step.get("port")), step)

    async def start(self, step):
        self.started = await self.stack.enter_async_context(self.mesh.start(step["action"], step.get("inputs")))

    async def put(self, step):
        await self.started.input(step["port"]).put(step["value"])

    async def abort(self, step):
        await self.started.input(step["port"]).close(am.Error("DATA_LOSS", "the input was cut"))

    async def read(self, step):
        await self.take(self.started.output(step["port"]), step)

    async def cancel(self, step):
        self.started.cancel()

    async def result(self, step):
        self.seen["outputs"] = await self.started.result()

    async def submit(self, step):
        previous = getattr(self, "id", None)
        self.id = await self.mesh.submit(step["action"], step.get("inputs"), key=step.get("key"))
        self.seen["same"] = self.id == previous

    async def attach(self, step):
        async def values():
            async for event in self.mesh.attach(self.id, after=self.cursor if step.get("resume") else None):
                self.cursor = event.cursor
                if event.kind == "value":
                    yield event.value

        await self.take(values(), step)

    async def status(self, step):
        self.seen["state"] = (await self.mesh.status(self.id)).state

    async def revoke(self, step):
        await self.mesh.cancel(self.id)

    async def describe(self, step):
        schema = await self.mesh.describe(step["action"])
        self.seen["description"] = schema.description
        for side, ports in (("inputs", schema.inputs), ("outputs", schema.outputs)):
            self.seen[side] = {name: [port.type, port.unary, port.required] for name, port in ports.items()}

    async def list(self, step):
        self.seen["listed"] = step["action"] in [schema.name for schema in await self.mesh.actions()]


def from_json(value):
    return base64.b64decode(value["base64"]) if value.keys() == {"base64"} else value


async def main():
    async with am.connect(sys.argv[1]) as mesh, contextlib.AsyncExitStack() as stack:
        runner = Runner(mesh, stack)
        while line := await asyncio.to_thread(sys.stdin.readline):
            seen = await runner.run(json.loads(line, object_hook=from_json))
            print(json.dumps(seen, default=lambda data: {"base64": base64.b64encode(data).decode()}), flush=True)


asyncio.run(main())
