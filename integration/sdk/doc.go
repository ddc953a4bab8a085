// Package sdk tests the SDKs as real processes: against Go and each other on the
// table of behaviours in sdk/testdata, under faults, and by their own suites.
package sdk
