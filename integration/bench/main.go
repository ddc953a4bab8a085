// Command bench measures actionmesh beside gRPC, NATS micro, bare JetStream and Temporal.
// The caller, each broker and the worker are separate processes on loopback, and
// the contenders of a workload take turns in every round.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"text/tabwriter"
	"time"
)

var (
	asJSON  = flag.Bool("json", false, "print JSON")
	only    = flag.String("only", "", "measure what matches this `pattern`, as workload/contender")
	rounds  = flag.Int("rounds", 5, "how often to measure each contender")
	span    = flag.Duration("time", time.Second, "the length of one measurement")
	brokers = flag.Int("brokers", 1, "1 for a lone broker, or 3 for a cluster with three replicas")
	profile = flag.String("profile", "", "write a CPU profile of each process to this `prefix`")
	role    = flag.String("role", "caller", "which process this is")
)

// A workload is one row of the report. Its first contender is the yardstick.
type workload struct {
	name, unit string
	contenders []contender
}

type contender struct {
	name    string
	measure func() float64
}

// A result is the rounds of one contender.
type result struct {
	Workload  string  `json:"workload"`
	Contender string  `json:"contender"`
	Unit      string  `json:"unit"`
	Median    float64 `json:"median"`
	Min       float64 `json:"min"`
	Max       float64 `json:"max"`
	// Ratio is the median of its ratio to the yardstick in the same round.
	Ratio float64 `json:"ratio"`
}

var ctx = context.Background()

// must ends the process on an error. Its children end with it.
func must[T any](value T, err error) T {
	ok(err)
	return value
}

func ok(err error) {
	if err != nil {
		log.Fatal(*role, ": ", err)
	}
}

func main() {
	if flag.Parse(); *rounds < 1 || *span <= 0 || *brokers != 1 && *brokers != 3 {
		log.Fatal("the rounds and the time must be positive, and the brokers 1 or 3")
	}
	if *profile != "" {
		ok(pprof.StartCPUProfile(must(os.Create(*profile + *role + ".prof"))))
		defer pprof.StopCPUProfile()
	}
	switch *role {
	case "broker":
		runBroker(flag.Arg(0))
	case "worker":
		runWorker(flag.Arg(0))
	case "direct":
		runDirectWorker(flag.Arg(0))
	case "unrecorded":
		runUnrecordedWorker(flag.Arg(0))
	case "gateway":
		runGateway(flag.Arg(0))
	case "model":
		runMockModel()
	case "model-worker":
		runModelWorker(flag.Arg(0), flag.Arg(1))
	default:
		rig := newRig()
		defer rig.close()
		var results []result
		for _, w := range slices.Concat(rig.workloads(), rig.structWorkloads(), rig.eventWorkloads(), rig.brokerWorkloads(),
			rig.durableWorkloads(), rig.nodeWorkloads(), rig.pythonWorkloads(), rig.modelWorkloads()) {
			results = append(results, w.run(must(regexp.Compile(*only)))...)
		}
		report(results)
	}
}

func (w workload) run(only *regexp.Regexp) (results []result) {
	w.contenders = slices.DeleteFunc(w.contenders, func(c contender) bool { return !only.MatchString(w.name + "/" + c.name) })
	figures, ratios := make([][]float64, len(w.contenders)), make([][]float64, len(w.contenders))
	for round := range *rounds {
		for i, c := range w.contenders {
			runtime.GC()
			figures[i] = append(figures[i], c.measure())
			ratios[i] = append(ratios[i], figures[i][round]/figures[0][round])
		}
	}
	for i, c := range w.contenders {
		results = append(results, result{w.name, c.name, w.unit, quantile(figures[i], 0.5), slices.Min(figures[i]), slices.Max(figures[i]), quantile(ratios[i], 0.5)})
	}
	return results
}

func quantile(figures []float64, q float64) float64 {
	slices.Sort(figures)
	return figures[int(q*float64(len(figures)))]
}

func report(results []result) {
	if *asJSON {
		ok(json.NewEncoder(os.Stdout).Encode(map[string]any{"go": runtime.Version(), "cpus": runtime.NumCPU(), "brokers": *brokers, "results": results}))
		return
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORKLOAD\tCONTENDER\tMEDIAN\tRANGE\tRATIO TO THE FIRST")
	for _, r := range results {
		fmt.Fprintf(table, "%s\t%s\t%.4g %s\t%.4g to %.4g\t%.2f\n", r.Workload, r.Contender, r.Median, r.Unit, r.Min, r.Max, r.Ratio)
	}
	ok(table.Flush())
}
