# The chat example answers from a real model, which it downloads.
set -euo pipefail
go build -o "$TOOLS/models/actionmesh" ./cmd/actionmesh
PYTHONPATH="$PWD/sdk/python/src" ACTIONMESH_BINARY="$TOOLS/models/actionmesh" timeout 600 \
  "$TOOLS/models/bin/python" -m pytest -q -p no:cacheprovider -p actionmesh.pytest_plugin examples/models/test_chat.py
