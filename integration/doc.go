// Package integration holds the tests of the whole: the same behaviour in one
// process and over the mesh, real processes, clusters and faults.
package integration
