// Package chaos injects random faults into a mesh of real processes under mixed
// load, and checks the history of its calls against the promise. The full run is
//
//	go test ./integration/chaos -v -timeout 30m -calls 100000 -faults 100 -brokers 3
package chaos
