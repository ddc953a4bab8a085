# All JavaScript and TypeScript is linted, as biome.json says. The SDK is typed, and its lock file names no registry.
set -euo pipefail
sdk/typescript/node_modules/.bin/biome ci --error-on-warnings
sdk/typescript/node_modules/.bin/tsc -p sdk/typescript --strict --noEmit
if grep -m 1 '"resolved"' sdk/typescript/package-lock.json; then
  exit 1
fi
# The console's copy of the SDK is committed, so that the binary builds with Go alone.
if ! npm run --silent --prefix sdk/typescript bundle | cmp - gateway/internal/console/page/sdk.js; then
  echo 'The console has an old copy of the SDK. Run: go generate ./gateway/internal/console'
  exit 1
fi
