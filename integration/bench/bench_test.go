package main

import (
	"encoding/json"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

func TestTheBenchmarkRunsAndReportsJSON(t *testing.T) {
	check.Long(t, "it builds and runs three processes")
	bench := process.Other(t, "go", "run", ".", "--json", "--rounds", "1", "--time", "20ms", "--only", "^(calls|latency|tokens|bulk|local call)/").Begin()
	check.True(t, bench.Exit() == 0, "%s", bench.Err)
	var report struct{ Results []result }
	check.OK(t, json.Unmarshal([]byte(bench.Out.String()), &report))
	check.Equal(t, len(report.Results), 18)
}

func TestATallyNoticesAChangedOrMissingChunk(t *testing.T) {
	o := order{Size: 32, Count: 2}
	var made [][]byte
	check.OK(t, o.produce(t.Context(), func(chunk []byte) error {
		made = append(made, append([]byte(nil), chunk...))
		return nil
	}))
	tally := &tally{order: o}
	check.True(t, tally.take(made[1]) != nil, "a gap has passed")
	check.OK(t, tally.take(made[0]))
	made[1][20]++
	check.True(t, tally.take(made[1]) != nil, "a change has passed")
}
