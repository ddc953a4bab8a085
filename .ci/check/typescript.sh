# All JavaScript and TypeScript is linted, as biome.json says. The SDK is typed, and its lock file names no registry.
set -euo pipefail
sdk/typescript/node_modules/.bin/biome ci --error-on-warnings
sdk/typescript/node_modules/.bin/tsc -p sdk/typescript --strict --noEmit
if grep -m 1 '"resolved"' sdk/typescript/package-lock.json; then
  exit 1
fi
