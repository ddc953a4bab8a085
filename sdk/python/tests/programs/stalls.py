"""Serves an action that holds the GIL, and with it the event loop and every thread, for some seconds."""

import ctypes
import sys
from collections.abc import AsyncIterator

import actionmesh as am


@am.action
async def stall(seconds: int) -> AsyncIterator[str]:
    yield "before"
    ctypes.PyDLL(None).sleep(seconds)
    yield "after"


am.run(stall, url=sys.argv[1])
