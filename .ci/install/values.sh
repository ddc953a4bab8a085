# A Python with the packages whose values a tool can return.
if ! "$TOOLS/values/bin/python" -c 'import numpy, pydantic' 2>/dev/null; then
  python3 -m venv --clear "$TOOLS/values"
  "$TOOLS/values/bin/pip" install --quiet numpy pydantic
fi
