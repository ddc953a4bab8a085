// Package chaos injects random faults into a mesh of real processes under mixed
// load, and checks the history of its calls against the promise.
// docs/reference/guarantees.md describes the runs, and gives their commands.
package chaos
