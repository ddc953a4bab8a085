"""Puts the actionmesh binary in the wheel.

It is built from this repository with Go. The release command has built it already, and says so in variables:
ACTIONMESH_WHEEL_BINARY is its path, ACTIONMESH_WHEEL_PLATFORM its OS/ARCH, and ACTIONMESH_WHEEL_VERSION its version.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.version import InvalidVersion, Version

# A released binary is static, so one Linux wheel serves both C libraries.
TAGS = {
    "linux/amd64": "manylinux2014_x86_64.musllinux_1_1_x86_64",
    "linux/arm64": "manylinux2014_aarch64.musllinux_1_1_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
    "windows/amd64": "win_amd64",
    "windows/arm64": "win_arm64",
}


class VersionHook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        version = os.environ.get("ACTIONMESH_WHEEL_VERSION", "0.dev0")
        try:
            metadata["version"] = str(Version(version))
        except InvalidVersion:  # as Go's is, for a commit with no tag
            metadata["version"] = "0.dev0+" + ".".join(re.findall(r"[0-9a-z]+", version))


class BinaryHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        binary, platform = os.environ.get("ACTIONMESH_WHEEL_BINARY"), os.environ.get("ACTIONMESH_WHEEL_PLATFORM", "")
        tag = TAGS[platform] if binary else sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{tag}")
        if version == "editable":  # it runs from the source folder
            self._build(Path(self.root, "src", "actionmesh", "bin"))
        else:
            path = Path(binary) if binary else self._build(Path(self._folder.name))
            build_data["force_include"][str(path)] = f"actionmesh/bin/{path.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()

    def _build(self, folder: Path) -> Path:
        module = Path(self.root).parent.parent
        if not shutil.which("go") or not (module / "go.mod").exists():
            raise RuntimeError("building this package needs Go and the whole repository; or install a released wheel")
        binary = folder / ("actionmesh.exe" if os.name == "nt" else "actionmesh")
        subprocess.run(["go", "build", "-ldflags=-s -w", "-o", binary, "./cmd/actionmesh"], cwd=module, check=True)
        return binary
