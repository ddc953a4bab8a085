# The chaos checker finds a broken engine, and a cluster survives partitions.
set -euo pipefail
export REQUIRE_PROGRAMS=1
go test ./integration/chaos -run BrokenEngine -sabotage
go test ./integration/chaos -run TestChaos -brokers 3 -partitions -faults 36 -retention 20s
