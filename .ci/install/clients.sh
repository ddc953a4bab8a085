# The programs that the manual's commands use.
if ! command -v curl >/dev/null || ! command -v jq >/dev/null || ! command -v openssl >/dev/null; then
  [ -x "$TOOLS/clients/bin/jq" ] || micromamba create -y -p "$TOOLS/clients" -c conda-forge curl jq openssl
  export PATH="$PATH:$TOOLS/clients/bin"
fi
if [ ! -x "$TOOLS/bin/nats" ]; then
  GOBIN="$TOOLS/bin" go install github.com/nats-io/natscli/nats@v0.5.0
fi
