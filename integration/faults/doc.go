// Package faults tests the promise under each fault, with real processes, real
// clusters and a proxy: a stream ends with exactly what was written or with an
// error, and an action that is not idempotent runs at most once.
package faults
