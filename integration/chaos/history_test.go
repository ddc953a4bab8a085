//go:build unix

package chaos

import (
	"bufio"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

// An outcome is what the caller saw of one call.
type outcome struct {
	err error
	// journalled says that the handler notes each start in the journal.
	journalled, idempotent bool
	wrong, doubled, hung   bool
	// forgotten says that the call is durable, and that a lone broker lost its tail meanwhile.
	forgotten bool
	// stranded says that a resumable call has failed while the mesh was reachable.
	stranded bool
}

// A claim is what an outcome says about the journal.
type claim struct{ started, notStarted, atMostOnce bool }

// A history judges calls as they end, and keeps three bytes of each for the journal.
type history struct {
	t      *testing.T
	claims []claim

	mu                sync.Mutex
	ended, succeeded  int
	results, findings map[string]int
}

func newHistory(t *testing.T) *history {
	return &history{t: t, claims: make([]claim, *calls), results: map[string]int{},
		findings: map[string]int{"wrong": 0, "doubled": 0, "hung": 0, "stranded": 0}}
}

// add takes the outcome of a call. Of a forgotten one, docs/reference/durable.md allows that the call or
// its steps run again, and that the store denies it. It must not be wrong or hang.
func (h *history) add(number int, kind string, o outcome) {
	h.claims[number] = claim{
		started:    o.journalled && o.err == nil,
		notStarted: mesh.NotStarted(o.err) && !o.forgotten,
		atMostOnce: !o.idempotent && !o.forgotten,
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ended++
	if o.err == nil {
		h.succeeded++
	}
	h.results[kind+": "+mesh.CodeOf(o.err).String()]++
	for finding, found := range map[string]bool{"wrong": o.wrong, "doubled": o.doubled && !o.forgotten, "hung": o.hung, "stranded": o.stranded} {
		if found {
			h.find(number, finding, fmt.Sprintf("it is of the kind %q, and ended with %v", kind, o.err))
		}
	}
}

func (h *history) find(number int, finding, evidence string) {
	if h.findings[finding]++; h.findings[finding] <= 10 {
		h.t.Errorf("call %d is %s: %s", number, finding, evidence)
	}
}

func (h *history) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return fmt.Sprintf("%d calls ended, %d well; %d wrong, %d doubled, %d hung, %d stranded", h.ended, h.succeeded,
		h.findings["wrong"], h.findings["doubled"], h.findings["hung"], h.findings["stranded"])
}

// judge compares the claims with the workers' journal. A line of that is the number of a call
// that has started, or a number with a step and the result that a handler went on from.
func (h *history) judge(journalPath string) {
	journal, err := os.Open(journalPath)
	check.OK(h.t, err)
	defer journal.Close()
	starts, results := make([]uint16, len(h.claims)), map[[2]string]string{}
	for lines := bufio.NewScanner(journal); lines.Scan(); {
		fields := strings.Fields(lines.Text())
		number, err := strconv.Atoi(fields[0])
		check.OK(h.t, err)
		if len(fields) == 1 {
			starts[number]++
			continue
		}
		step := [2]string(fields)
		if earlier, ok := results[step]; ok && earlier != fields[2] && h.claims[number].atMostOnce {
			h.find(number, "doubled", fmt.Sprintf("its step %s has finished with two results", fields[1]))
		}
		results[step] = fields[2]
	}
	for number, c := range h.claims {
		switch count := starts[number]; {
		case c.started && count == 0:
			h.find(number, "wrong", "it has succeeded, and never started")
		case c.notStarted && count > 0:
			h.find(number, "wrong", "it has started, and its error denies that")
		case c.atMostOnce && count > 1:
			h.find(number, "doubled", fmt.Sprintf("it has started %d times", count))
		}
	}
	logCounts(h.t, h.results)
	h.t.Log(h)
	for result := range h.results {
		if kind, _, _ := strings.Cut(result, ":"); kind != "cancelled" && h.results[kind+": OK"] == 0 {
			h.t.Errorf("no call of the kind %q has succeeded", kind)
		}
	}
	check.True(h.t, h.succeeded > len(h.claims)*3/4, "too few calls have succeeded for the run to show anything")
}

func logCounts(t *testing.T, counts map[string]int) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%-44s %d", name, counts[name])
	}
}
