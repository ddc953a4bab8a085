# All Python is linted and formatted, as ruff.toml says. The host of tools is typed.
set -euo pipefail
"$TOOLS/python/bin/ruff" check --no-cache .
"$TOOLS/python/bin/ruff" format --no-cache --check .
"$TOOLS/python/bin/mypy" --strict --cache-dir "$TOOLS/mypy" worker/tools/internal/python/actionmesh_host
