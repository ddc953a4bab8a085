# Node 22, and the clients that drive the gateway in tests. They stay off PATH.
node_packages="@modelcontextprotocol/sdk@1.32.3 @modelcontextprotocol/conformance@0.1.16 @a2a-js/sdk@1.3.0
  openai@7.79.0 @modelcontextprotocol/server-everything@2026.8.31"
if [ ! -x "$TOOLS/node/bin/node" ]; then
  micromamba create -y -p "$TOOLS/node" -c conda-forge nodejs=22.22.3
fi
if [ "$(cat "$TOOLS/node/clients/installed" 2>/dev/null)" != "$node_packages" ]; then
  mkdir -p "$TOOLS/node/clients"
  # shellcheck disable=SC2086
  PATH="$TOOLS/node/bin:$PATH" npm install --prefix "$TOOLS/node/clients" --save-exact --ignore-scripts --no-audit --no-fund $node_packages
  echo "$node_packages" >"$TOOLS/node/clients/installed"
fi
