# The oldest Python that the SDK supports, with its packages and what tests and checks them. It stays off PATH.
sdk_packages="cryptography msgpack pydantic websockets typing-extensions opentelemetry-api hatchling msgpack-types
  pytest pytest-asyncio pytest-timeout mypy pyright[nodejs] openai==3.76.1"
if [ ! -x "$TOOLS/sdk-python/bin/pip" ]; then
  micromamba create -y -p "$TOOLS/sdk-python" -c conda-forge python=3.10 pip
fi
if [ "$(cat "$TOOLS/sdk-python/installed" 2>/dev/null)" != "$sdk_packages" ]; then
  xargs "$TOOLS/sdk-python/bin/pip" install --quiet <<<"$sdk_packages"
  echo "$sdk_packages" >"$TOOLS/sdk-python/installed"
fi
