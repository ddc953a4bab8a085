"""Ray Serve in its throughput-optimized mode. It announces the addresses of the replica and of the proxy."""

import os
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from work import TOKEN, announce, free_port


class Handler:
    async def __call__(self, request: Request) -> Response:
        arguments = (await request.json())["arguments"]
        if "text" in arguments:
            return JSONResponse({"output": arguments["text"]})
        return StreamingResponse(self.tokens(arguments["count"]), media_type="text/event-stream")

    async def tokens(self, count: int) -> AsyncIterator[str]:
        for _ in range(count):
            yield f"data: {TOKEN}\n\n"


def main(home: str) -> None:
    # Without this file Ray asks the metadata services of three clouds where it is, even with its statistics off.
    Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    port, proxy_port = free_port(), free_port()
    os.environ.update(
        HOME=home,
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # keeps it on loopback, on Linux too
        RAY_SERVE_THROUGHPUT_OPTIMIZED="1",
        RAY_SERVE_DIRECT_INGRESS_MIN_HTTP_PORT=str(port),
        RAY_SERVE_DIRECT_INGRESS_MAX_HTTP_PORT=str(port + 1),
    )
    import ray  # it reads those variables as it is imported
    from ray import serve

    ray.init(address="local", include_dashboard=False, log_to_driver=False, logging_level="ERROR", _temp_dir=home)
    quiet = {"enable_access_log": False, "log_level": "ERROR"}
    serve.start(http_options={"host": "127.0.0.1", "port": proxy_port}, logging_config=quiet)
    serve.run(serve.deployment(Handler, max_ongoing_requests=256, logging_config=quiet).bind())
    announce(f"http://127.0.0.1:{port} http://127.0.0.1:{proxy_port}")
    ray.shutdown()


with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
    main(folder)
