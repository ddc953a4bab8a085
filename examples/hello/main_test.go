package main

import (
	"testing"

	"github.com/actionmesh/actionmesh/integration/meshtest"
)

func TestSplit(t *testing.T) {
	m := meshtest.New(t, Split.Bind(split))
	count, err := Split.Invoke(t.Context(), m, In{Text: "one two three"})
	if err != nil || count != 3 {
		t.Fatalf("got %d, %v", count, err)
	}
}

func TestRun(t *testing.T) {
	if err := run(t.Context(), meshtest.Start(t, meshtest.Config{}).URL()); err != nil {
		t.Fatal(err)
	}
}
