//go:build unix

package chaos

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

// An outcome is what the caller saw of one call.
type outcome struct {
	err                     error
	idempotent, wrong, hung bool
	// A stepwise call is not in the journal, and judges itself.
	stepwise, doubled bool
}

// call makes the call with a number, live or durable, and perhaps gives it up.
func call(d *dispatcher.Dispatcher, number int) (o outcome) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	watchdog := time.AfterFunc(12**lease+time.Minute, cancel)
	if number%41 == 0 {
		o = callStepwise(ctx, d, number)
		o.hung = !watchdog.Stop()
		return o
	}
	want, contract := valuesOf(number), []mesh.Contract[task, int]{once, again, once, again, forward}[number%5]
	var got [][]byte
	var count int
	in := task{number, mesh.Values(want...), mesh.Each(func(_ context.Context, value []byte) error {
		got = append(got, value)
		return nil
	})}
	switch {
	case number%23 == 0:
		var id string
		if id, o.err = dispatcher.Submit(ctx, d, contract, in, dispatcher.SubmitOptions{Key: fmt.Sprint(number)}); o.err == nil {
			count, o.err = dispatcher.Await(ctx, d, contract, id, in)
		}
	case number%97 == 0:
		defer time.AfterFunc(time.Duration(number%3000)*time.Microsecond, cancel).Stop()
		fallthrough
	default:
		count, o.err = contract.Invoke(ctx, d, in)
	}
	o.idempotent, o.hung = contract.Schema().Idempotent, !watchdog.Stop()
	o.wrong = len(got) > len(want) || !slices.EqualFunc(got, want[:len(got)], bytes.Equal) || o.err == nil && (len(got) != len(want) || count != len(want))
	return o
}

// judge compares the outcomes with the workers' journal.
func judge(t *testing.T, outcomes []outcome, journalPath string) {
	journal, err := os.ReadFile(journalPath)
	check.OK(t, err)
	starts := make([]int, len(outcomes))
	for line := range strings.FieldsSeq(string(journal)) {
		number, err := strconv.Atoi(line)
		check.OK(t, err)
		starts[number]++
	}
	counts := map[string]int{"wrong": 0, "doubled": 0, "hung": 0}
	for number, o := range outcomes {
		counts[mesh.CodeOf(o.err).String()]++
		if o.stepwise {
			counts["stepwise "+mesh.CodeOf(o.err).String()]++
		}
		for fault, found := range map[string]bool{
			"wrong":   o.wrong || o.err == nil && !o.stepwise && starts[number] == 0 || mesh.NotStarted(o.err) && starts[number] > 0,
			"doubled": o.doubled || !o.idempotent && starts[number] > 1,
			"hung":    o.hung,
		} {
			if found {
				if counts[fault]++; counts[fault] <= 5 {
					t.Errorf("call %d is %s: it started %d times, and ended with %v", number, fault, starts[number], o.err)
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%-20s %d", name, counts[name])
	}
	check.True(t, counts["OK"] > len(outcomes)*3/4, "too few calls have succeeded for the run to show anything")
}
