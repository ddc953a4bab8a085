package main

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

var python = flag.String("python", "python3", "the `program` that has the packages of python/requirements.txt")

// A pythonRig starts the processes of the Python rows when they are first needed.
type pythonRig struct {
	*rig
	// root is the module's folder, and binary the actionmesh command built from it.
	root, binary func() string
	worker       func() *child
}

// A child is a process that has said "ready VALUE", and ends with its standard input.
type child struct {
	pid   int
	value string
	stop  func()
}

func (r *rig) pythonWorkloads() []workload {
	p := &pythonRig{rig: r}
	p.root = sync.OnceValue(func() string {
		return filepath.Dir(strings.TrimSpace(string(must(exec.Command("go", "env", "GOMOD").Output()))))
	})
	p.binary = sync.OnceValue(p.build)
	p.worker = p.server("serve_mesh.py", r.url)
	grpcServer := p.server("serve_grpc.py")
	versus := func(name, unit string, ours ...string) workload {
		w := workload{name: "python " + name, unit: unit}
		w.addIfInstalled("grpc.aio", "grpc,"+sdkModules, func() float64 { return p.measure(name, grpcServer().value) })
		for _, contender := range ours {
			action := "py_echo"
			if contender == "at most once" {
				action = "py_echo_once"
			}
			w.addIfInstalled(contender, sdkModules, func() float64 { return p.measure(name, p.worker().value, action) })
		}
		return w
	}
	return append([]workload{
		versus("calls", "k/s", "idempotent", "at most once"),
		versus("latency", "µs", "idempotent", "at most once"),
		versus("tokens", "k/s", "actionmesh"),
		p.peakMemory(),
	}, p.httpWorkloads()...)
}

const sdkModules = "msgpack,pydantic,websockets"

// addIfInstalled adds a contender that needs some modules, or says that they are missing.
func (w *workload) addIfInstalled(name, modules string, measure func() float64) {
	if !must(regexp.MatchString(*only, w.name+"/"+name)) {
		return
	}
	const findAll = `import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1].split(","))))`
	if exec.Command(*python, "-c", findAll, modules).Run() != nil {
		log.Printf("%s/%s is not measured: it needs a -python with %s", w.name, name, modules)
		return
	}
	w.contenders = append(w.contenders, contender{name, measure})
}

func (p *pythonRig) tempDir() string {
	folder := must(os.MkdirTemp("", "actionmesh-bench-"))
	p.closers = append(p.closers, func() { ok(os.RemoveAll(folder)) })
	return folder
}

func (p *pythonRig) build() string {
	binary := filepath.Join(p.tempDir(), "actionmesh")
	build := exec.Command("go", "build", "-o", binary, "./cmd/actionmesh")
	build.Dir, build.Stderr = p.root(), os.Stderr
	ok(build.Run())
	return binary
}

func (p *pythonRig) run(script string, args ...string) *child {
	command := exec.Command(*python, append([]string{filepath.Join(p.root(), "integration", "bench", "python", script)}, args...)...)
	command.Env = append(os.Environ(), "ACTIONMESH_BINARY="+p.binary(), "PYTHONPATH="+filepath.Join(p.root(), "sdk", "python", "src"))
	return startChild(command, "ready ")
}

// startChild waits for the first line that has prefix.
func startChild(command *exec.Cmd, prefix string) *child {
	command.Stderr = os.Stderr
	stdin, stdout := must(command.StdinPipe()), bufio.NewReader(must(command.StdoutPipe()))
	ok(command.Start())
	for {
		line, err := stdout.ReadString('\n')
		if err != nil {
			log.Fatal(command, " has ended")
		}
		if value, found := strings.CutPrefix(line, prefix); found {
			go func() { _, _ = io.Copy(io.Discard, stdout) }()
			return &child{command.Process.Pid, strings.TrimSpace(value), func() {
				ok(stdin.Close())
				ok(command.Wait())
			}}
		}
	}
}

// server returns a function that starts a script once, for the rest of the run.
func (p *pythonRig) server(script string, args ...string) func() *child {
	return sync.OnceValue(func() *child {
		server := p.run(script, args...)
		p.closers = append(p.closers, server.stop)
		return server
	})
}

func (p *pythonRig) measure(workload string, target ...string) float64 {
	caller := p.run("measure.py", append([]string{workload, fmt.Sprint(span.Seconds())}, target...)...)
	defer caller.stop()
	return must(strconv.ParseFloat(caller.value, 64))
}

// peakMemory sends 1 GiB through a handler and back, once, with new processes.
func (p *pythonRig) peakMemory() workload {
	peaks := sync.OnceValue(func() map[string]float64 {
		store := filepath.Join(p.tempDir(), "broker")
		ok(os.WriteFile(store+".conf", fmt.Appendf(nil, "jetstream { store_dir: %q }\n", store), 0o600))
		broker := startChild(exec.Command(must(os.Executable()), "-role", "broker", store+".conf"), "")
		defer broker.stop()
		worker := p.run("serve_mesh.py", broker.value)
		defer worker.stop()
		caller := p.run("measure.py", "gibibyte", "0", broker.value)
		defer caller.stop()
		return map[string]float64{
			"caller": peakMiB(caller.pid), "caller's bridge": peakMiB(onlyChild(caller.pid)), "broker": peakMiB(broker.pid),
			"worker": peakMiB(worker.pid), "worker's bridge": peakMiB(onlyChild(worker.pid)),
		}
	})
	w := workload{name: "python 1 GiB", unit: "MiB"}
	if _, err := os.Stat("/proc/self/status"); err != nil {
		log.Print(w.name, " is not measured: it needs /proc")
		return w
	}
	for _, name := range []string{"caller", "caller's bridge", "broker", "worker's bridge", "worker"} {
		w.addIfInstalled(name, sdkModules, func() float64 { return peaks()[name] })
	}
	return w
}

func onlyChild(pid int) int {
	children := must(os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid)))
	return must(strconv.Atoi(strings.TrimSpace(string(children))))
}

func peakMiB(pid int) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), "VmHWM:")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
}
