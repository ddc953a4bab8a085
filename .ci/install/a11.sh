# A11's own client for Python, which the tests point at the gateway. It stays off PATH.
a11_version=0.7.9
if [ ! -x "$TOOLS/a11/bin/pip" ]; then
  micromamba create -y -p "$TOOLS/a11" -c conda-forge python=3.11 pip
fi
if [ "$(cat "$TOOLS/a11/installed" 2>/dev/null)" != "$a11_version" ]; then
  "$TOOLS/a11/bin/pip" install --quiet --only-binary :all: "a11-kit==$a11_version"
  echo "$a11_version" >"$TOOLS/a11/installed"
fi
