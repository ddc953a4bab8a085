# What the chaos run makes its hosts with.
if ! command -v ip >/dev/null; then
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update
  $as_root apt-get install -y --no-install-recommends iproute2
fi
