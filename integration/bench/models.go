package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var liteLLM = flag.String("litellm", "", "measure LiteLLM's proxy too, which is this `program`")

const (
	// fewStreams is a load that every contender carries.
	fewStreams = 20
	// Streams open over rampTime. They are measured once all have a token, or after rampLimit.
	rampTime, rampLimit = time.Second, 6 * time.Second
)

var chatClient = &http.Client{Transport: &http.Transport{}}

// A modelFront is a way to reach the mock model.
type modelFront struct {
	// url is the front's, and server the mock's.
	url, server string
	// pids are the processes between the client and the mock.
	pids []int
}

func (r *rig) modelWorkloads() []workload {
	if _, err := os.Stat("/proc/self/stat"); err != nil {
		log.Print("the models are not measured: they need /proc")
		return nil
	}
	direct := sync.OnceValue(func() modelFront {
		url := r.spawn("model")
		return modelFront{url: url, server: url}
	})
	ours := sync.OnceValue(func() modelFront {
		server, before := direct().url, len(r.pids)
		r.spawn("model-worker", r.url, server)
		url := r.spawn("gateway", r.url) + "/v1"
		return modelFront{url, server, slices.Concat(r.pids[:*brokers], r.pids[before:])}.ready()
	})
	lite := sync.OnceValue(func() modelFront { return r.startLiteLLM(direct().url).ready() })
	versus := func(name, unit string, measure func(modelFront) float64) workload {
		w := workload{name: "models, " + name, unit: unit}
		if *liteLLM != "" {
			w.contenders = append(w.contenders, contender{"LiteLLM", func() float64 { return measure(lite()) }})
		}
		w.contenders = append(w.contenders, contender{"actionmesh", func() float64 { return measure(ours()) }})
		return w
	}
	directRuns, ourRuns := &loadRuns{front: direct}, &loadRuns{front: ours}
	full := func(name, unit string, figure func(load) float64) workload {
		return workload{"models, 1,000 streams, " + name, unit, []contender{{"no proxy", directRuns.reader(figure)}, {"actionmesh", ourRuns.reader(figure)}}}
	}
	workloads := []workload{
		versus("added to the first token", "ms", func(front modelFront) float64 { return front.addedDelay(direct()) }),
		versus("20 streams, processor time", "µs/token", func(front modelFront) float64 { return front.carry(fewStreams).cost }),
		full("rate", "k/s", func(l load) float64 { return l.rate / 1000 }),
		full("median delay", "ms", func(l load) float64 { return l.median }),
		full("p99 delay", "ms", func(l load) float64 { return l.p99 }),
		{"models, 1,000 streams, processor time", "µs/token", []contender{{"actionmesh", ourRuns.reader(func(l load) float64 { return l.cost })}}},
	}
	if *liteLLM == "" {
		return workloads
	}
	// It runs once and last, since it stays busy long after its clients have left.
	overload := sync.OnceValue(func() load { return lite().carry(tokenStreams) })
	return append(workloads,
		workload{"models, 1,000 streams, rate", "k/s", []contender{{"LiteLLM", func() float64 { return overload().rate / 1000 }}}},
		workload{"models, 1,000 streams, processor time", "µs/token", []contender{{"LiteLLM", func() float64 { return overload().cost }}}},
	)
}

func (r *rig) startLiteLLM(server string) modelFront {
	dir := must(os.MkdirTemp("", "actionmesh-bench-"))
	config := filepath.Join(dir, "config.yaml")
	ok(os.WriteFile(config, fmt.Appendf(nil, "model_list: [{model_name: mock, litellm_params: {model: openai/mock, api_base: %q, api_key: none}}]", server), 0o600))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	host, port, _ := net.SplitHostPort(listener.Addr().String())
	ok(listener.Close())
	command := exec.Command(*liteLLM, "--config", config, "--host", host, "--port", port, "--telemetry", "False")
	command.Env = append(os.Environ(), "LITELLM_LOCAL_MODEL_COST_MAP=True", "LITELLM_LOG=ERROR", "LITELLM_MODE=PRODUCTION", "LITELLM_MASTER_KEY="+chatKey)
	ok(command.Start())
	r.closers = append(r.closers, func() {
		ok(command.Process.Kill())
		_ = command.Wait() // it was killed
		ok(os.RemoveAll(dir))
	})
	return modelFront{"http://" + listener.Addr().String() + "/v1", server, []int{command.Process.Pid}}
}

// chatKey is for LiteLLM, which needs one.
var chatKey = "sk-" + rand.Text()

// chat gives take the time at which each token of an answer was due, and checks that none is missing.
func (f modelFront) chat(ctx context.Context, tokens int, take func(due time.Time)) error {
	body := fmt.Sprintf(`{"model":"mock","stream":true,"max_tokens":%d,"messages":[{"role":"user","content":"Question %d"}]}`, tokens, requests.Add(1))
	post := must(http.NewRequestWithContext(ctx, http.MethodPost, f.url+"/chat/completions", strings.NewReader(body)))
	post.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + chatKey}}
	response, err := chatClient.Do(post)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var last int64
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() && ctx.Err() == nil {
		_, rest, isToken := bytes.Cut(lines.Bytes(), []byte(`"@`))
		digits, _, isWhole := bytes.Cut(rest, []byte(`"`))
		if !isToken || !isWhole {
			continue
		}
		due := must(strconv.ParseInt(string(digits), 10, 64))
		if last != 0 && due-last != tokenGap.Microseconds() {
			return fmt.Errorf("%s has lost or repeated a token", f.url)
		}
		last = due
		tokens--
		take(time.UnixMicro(due))
	}
	if tokens != 0 {
		return fmt.Errorf("%s has answered %s, and left out %d tokens", f.url, response.Status, tokens)
	}
	return nil
}

// ready returns once the front has given an answer.
func (f modelFront) ready() modelFront {
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		err := f.chat(ctx, 1, func(time.Time) {})
		if err == nil {
			return f
		} else if time.Since(began) > 2*time.Minute {
			log.Fatal(err)
		}
	}
}

// addedDelay takes turns with direct, one request at a time, and returns the difference of
// the median times to the first token. An answer has a second token, so that its end flushes nothing.
func (f modelFront) addedDelay(direct modelFront) float64 {
	firstToken := func(front modelFront) (milliseconds float64) {
		began := time.Now()
		ok(front.chat(ctx, 2, func(time.Time) { milliseconds = cmp.Or(milliseconds, time.Since(began).Seconds()*1000) }))
		return milliseconds
	}
	var through, straight []float64
	for began := time.Now(); time.Since(began) < 2**span; {
		through, straight = append(through, firstToken(f)), append(straight, firstToken(direct))
	}
	return quantile(through, 0.5) - quantile(straight, 0.5)
}

// A load is what some streams measure: the tokens in a second, their delays in
// milliseconds, and the microseconds of the front's processor time for each.
type load struct{ rate, median, p99, cost float64 }

func (f modelFront) carry(streams int) load {
	running, stop := context.WithCancel(ctx)
	defer stop()
	var (
		readers   sync.WaitGroup
		begun     atomic.Int64
		measuring atomic.Bool
		delays    = make([][]float64, streams)
	)
	for i := range streams {
		readers.Go(func() {
			time.Sleep(rampTime*time.Duration(i)/time.Duration(streams) + mathrand.N(tokenGap))
			noteFirst := sync.OnceFunc(func() { begun.Add(1) })
			err := f.chat(running, 1_000_000, func(due time.Time) {
				noteFirst()
				if measuring.Load() {
					delays[i] = append(delays[i], time.Since(due).Seconds()*1000)
				}
			})
			if running.Err() == nil {
				ok(err)
			}
		})
	}
	for began := time.Now(); begun.Load() < int64(streams) && time.Since(began) < rampLimit; {
		time.Sleep(rampTime / 2)
	}
	began, before := time.Now(), f.processorTime()
	measuring.Store(true)
	time.Sleep(2 * *span)
	measuring.Store(false)
	elapsed, used := time.Since(began), f.processorTime()-before
	stop()
	readers.Wait()
	f.settle()
	all := slices.Concat(delays...)
	if len(all) == 0 {
		return load{}
	}
	count := float64(len(all))
	return load{count / elapsed.Seconds(), quantile(all, 0.5), quantile(all, 0.99), float64(used.Microseconds()) / count}
}

// settle gives the front some time to end its streams at the mock, so that they are not in the next measurement.
func (f modelFront) settle() {
	idle := request{url: f.server + "/open", want: "[0]", times: 1}
	for began := time.Now(); idle.send() != nil && time.Since(began) < rampLimit; {
		time.Sleep(50 * time.Millisecond)
	}
}

// processorTime needs Linux, which counts it in hundredths of a second.
func (f modelFront) processorTime() (total time.Duration) {
	for _, pid := range f.pids {
		stat := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))))
		fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
		user, system := must(strconv.Atoi(fields[11])), must(strconv.Atoi(fields[12]))
		total += time.Duration(user+system) * 10 * time.Millisecond
	}
	return total
}

// loadRuns lets several rows share one run of 1,000 streams in each round.
type loadRuns struct {
	front func() modelFront
	runs  []load
}

func (l *loadRuns) reader(figure func(load) float64) func() float64 {
	round := -1
	return func() float64 {
		round++
		if round == len(l.runs) {
			l.runs = append(l.runs, l.front().carry(tokenStreams))
		}
		return figure(l.runs[round])
	}
}
