# Two llama.cpp servers make a pool for the official client, and one is killed in the middle of an answer.
set -euo pipefail
REQUIRE_PROGRAMS=1 go test -tags llama -count=1 -run Llama ./integration/models
