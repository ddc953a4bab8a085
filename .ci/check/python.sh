# The Python host is linted, formatted and typed; the examples are linted.
set -euo pipefail
host=worker/tools/internal/python/actionmesh_host
style=(--no-cache --line-length 120 --target-version py39)
"$TOOLS/python/bin/ruff" check "${style[@]}" --select E,F,W,I,B,UP,SIM,RUF "$host" examples
"$TOOLS/python/bin/ruff" format "${style[@]}" --check "$host" examples
"$TOOLS/python/bin/mypy" --strict --cache-dir "$TOOLS/mypy" "$host"
