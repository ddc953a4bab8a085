if [ ! -x "$TOOLS/python/bin/ruff" ] || [ ! -x "$TOOLS/python/bin/mypy" ]; then
  micromamba create -y -p "$TOOLS/python" -c conda-forge python ruff mypy
fi
# Last, so that the tests run on the machine's own Python where it has one.
export PATH="$PATH:$TOOLS/python/bin"
