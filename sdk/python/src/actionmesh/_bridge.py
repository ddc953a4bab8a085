"""The engine as a child process: `actionmesh bridge`."""

from __future__ import annotations

import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ._carrier import Pipes
from ._errors import Error

_PACKAGED = Path(__file__).parent / "bin" / ("actionmesh.exe" if sys.platform == "win32" else "actionmesh")
# How long a bridge that has closed its pipes may take to hand its last frames to the mesh.
_EXIT_SECONDS = 10


def find_binary() -> str:
    found = os.environ.get("ACTIONMESH_BINARY") or (
        str(_PACKAGED) if _PACKAGED.exists() else shutil.which("actionmesh")
    )
    if not found:
        raise Error(
            "FAILED_PRECONDITION",
            "the actionmesh binary is neither in this package nor on PATH; set ACTIONMESH_BINARY to its path",
            not_started=True,
        )
    return found


def run_packaged_binary() -> None:
    """Is the command `actionmesh` that the wheel installs. It does not search PATH, where it would find itself."""
    command = [str(_PACKAGED), *sys.argv[1:]]
    if sys.platform == "win32":
        sys.exit(subprocess.call(command))
    os.execv(_PACKAGED, command)


class Bridge(Pipes):
    """Starts a bridge. The URL may hold a password, so it goes in the environment, which other users cannot list."""

    def __init__(self, url: str, flags: Sequence[str], env: Mapping[str, str]) -> None:
        command = [find_binary(), "bridge", *flags]
        environment = {**os.environ, **env, "NATS_URL": url}
        if url == "embedded":
            command.append("--embedded")
            del environment["NATS_URL"]
        child_input, write_to = os.pipe()
        read_from, child_output = os.pipe()
        try:
            self._process = subprocess.Popen(command, stdin=child_input, stdout=child_output, env=environment)
        except OSError as error:
            os.close(read_from)
            os.close(write_to)
            raise Error("FAILED_PRECONDITION", f"cannot run {command[0]}: {error}", not_started=True) from error
        finally:
            os.close(child_input)
            os.close(child_output)
        super().__init__(read_from, write_to)

    async def release(self) -> None:
        await super().release()
        await asyncio.to_thread(self._reap)

    def _reap(self) -> None:
        try:
            self._process.wait(_EXIT_SECONDS if self.input_ended else 0)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
