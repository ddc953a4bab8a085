// Package promises tests what a release promises for good: the Go API, the
// command line, stored calls, the layers of the code, and the manual.
package promises
