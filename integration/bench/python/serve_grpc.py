"""grpc.aio, with bytes as its messages, which spares it protobuf."""

import asyncio
from collections.abc import AsyncIterator

import grpc
from work import TOKEN, announce


async def echo(data: bytes, _context: object) -> bytes:
    return data


async def tokens(count: bytes, _context: object) -> AsyncIterator[bytes]:
    for _ in range(int(count)):
        yield TOKEN.encode()


async def main() -> None:
    methods = {
        "Echo": grpc.unary_unary_rpc_method_handler(echo),
        "Tokens": grpc.unary_stream_rpc_method_handler(tokens),
    }
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("Bench", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    await asyncio.to_thread(announce, f"127.0.0.1:{port}")
    await server.stop(None)


asyncio.run(main())
