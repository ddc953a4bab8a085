# The packages that build, lint and test the TypeScript SDK, and the second browser that it is tested in.
# The machine's own Node runs the tests where there is one, since that may be the oldest that the SDK supports.
export PATH="$PATH:$TOOLS/node/bin"
npm ci --prefix sdk/typescript --ignore-scripts --no-audit --no-fund
if ! command -v firefox-esr >/dev/null; then
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update
  $as_root apt-get install -y --no-install-recommends firefox-esr
fi
