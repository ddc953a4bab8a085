package queue

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/limit"
)

func port(name string, required bool) *Queue {
	q := new(Queue)
	q.Init(Port{Name: name, Required: required})
	return q
}

func TestACallUsesOnlyThePortsThatMatter(t *testing.T) {
	p := Ports{
		Inputs:  []*Queue{port("open", false), port("empty", false), port("required", true), port("aborted", false)},
		Outputs: []*Queue{port("read", false), port("discarded", false)},
	}
	p.Inputs[1].Finish(Final, nil)
	p.Inputs[2].Finish(Final, nil)
	p.Inputs[3].Finish(Aborted, ErrEnded)
	p.Outputs[1].Discard()
	inputs, outputs := p.InUse(nil, nil)
	if got := strings.Join(Names(Names(nil, inputs), outputs), " "); got != "open required aborted read" {
		t.Fatalf("it uses %s", got)
	}
}

func TestPortsRestartOnlyWhileNoOutputWasSeen(t *testing.T) {
	input, output := port("in", false), port("out", false)
	p := Ports{Inputs: []*Queue{input}, Outputs: []*Queue{output}}
	p.Retain()
	for _, seen := range []bool{false, true} {
		_ = input.Push(Segment{Data: []byte("question")})
		_, _ = input.Next(t.Context())
		_ = output.Push(Segment{Data: []byte("answer")})
		if seen {
			_, _ = output.Next(t.Context())
		}
		if p.Restart() == seen {
			t.Fatalf("with the output seen: %v, Restart says %v", seen, seen)
		}
		if !seen && (input.State().Held.Chunks != 1 || output.State().Written != 0) {
			t.Fatalf("after a restart the input is %+v, and the output %+v", input.State(), output.State())
		}
	}
}

func TestAFullLogDropsRecordsAndSaysHowMany(t *testing.T) {
	log := NewLog(slog.LevelInfo)
	for range 7 {
		log.Add(Segment{Data: make([]byte, limit.LogBytes/4)})
	}
	log.Queue.Clear()
	log.ReportDropped()
	warning, _ := log.Queue.Next(t.Context())
	if !strings.HasPrefix(string(warning.Data), "3 log records were dropped") {
		t.Fatalf("the warning is %q", warning.Data)
	}
}
