//go:build linux

package integration

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

const benchmarkTools = `
from agent_actions import udf_tool

@udf_tool
def shout(data): return {"text": data["source"]["text"].upper()}

@udf_tool
def measure(data): return {"words": len(data["shout"]["text"].split())}
`

const benchmarkWorkflow = `
actions:
  - {name: shout, kind: tool, impl: shout, context_scope: {observe: [source.text]}}
  - {name: measure, kind: tool, impl: measure, dependencies: shout, context_scope: {observe: [shout.text]}, schema: {words: integer}}
`

// BenchmarkRecords times the whole command: an embedded broker, a worker and two
// Python record tools. Its memory is that of the process and its interpreters.
func BenchmarkRecords(b *testing.B) {
	check.Program(b, "python3")
	process.Binary(b)
	for _, count := range []int{100_000, 1_000_000} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			dir := folderOf(b, map[string]string{"tools/a.py": benchmarkTools, "w.yml": benchmarkWorkflow})
			writeRecords(b, filepath.Join(dir, "in.jsonl"), count)
			peak := 0
			for b.Loop() {
				p := process.Command(b, "records", "run", "w.yml", "--embedded", "--tools", "tools", "--input", "in.jsonl", "--out", "out", "--fresh", "--json")
				p.Dir = dir
				for p.Begin(); p.Out.String() == "" && p.Err.String() == ""; time.Sleep(50 * time.Millisecond) {
					peak = max(peak, familyKiB(strconv.Itoa(p.Process.Pid)))
				}
				check.True(b, p.Exit() == 0 && strings.Count(p.Out.String(), fmt.Sprint(`"rows": `, count)) == 2, "%s%s", p.Out, p.Err)
			}
			b.ReportMetric(float64(count*b.N)/b.Elapsed().Seconds(), "records/s")
			b.ReportMetric(float64(peak>>10), "peak-MiB")
		})
	}
}

func writeRecords(b *testing.B, path string, count int) {
	file, err := os.Create(path)
	check.OK(b, err)
	defer file.Close()
	w := bufio.NewWriter(file)
	for i := range count {
		fmt.Fprintf(w, "{\"id\":%d,\"text\":\"the text of record %[1]d, which is about as long as a sentence\"}\n", i)
	}
	check.OK(b, w.Flush())
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s+(\d+)`)

// familyKiB adds up the peak memory of a process and of its living descendants.
func familyKiB(pid string) (total int) {
	status, _ := os.ReadFile("/proc/" + pid + "/status") // it may have ended
	if match := highWaterMark.FindSubmatch(status); match != nil {
		total, _ = strconv.Atoi(string(match[1]))
	}
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			total += familyKiB(child)
		}
	}
	return total
}
