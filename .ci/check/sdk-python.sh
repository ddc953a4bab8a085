# The Python SDK is typed, and installing it brings the binary, the command and the fixtures along.
set -euo pipefail
python="$TOOLS/sdk-python/bin/python"
(cd sdk/python && "$python" -m mypy --cache-dir "$TOOLS/mypy")

installed=$(mktemp -d)
trap 'rm -rf "$installed"' EXIT
"$python" -m venv --system-site-packages "$installed"
"$installed/bin/pip" install --quiet --no-build-isolation --no-deps ./sdk/python
"$installed/bin/actionmesh" version
cp -r sdk/python/tests/manual "$installed/manual"
(cd "$installed/manual" && env -u ACTIONMESH_BINARY "$installed/bin/python" -m pytest -q)
