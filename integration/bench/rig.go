package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/broker"
	"github.com/actionmesh/actionmesh/transport"
)

// A rig is the other processes, and the caller's connections to them.
type rig struct {
	url     string
	conn    *transport.Conn
	mesh    *dispatcher.Dispatcher
	grpc    *grpc.ClientConn
	nats    *nats.Conn
	closers []func()
	// pids are those of the processes that spawn has started, the brokers first.
	pids []int
}

func newRig() *rig {
	r, folder := new(rig), must(os.MkdirTemp("", "actionmesh-bench-"))
	r.closers = append(r.closers, func() { ok(os.RemoveAll(folder)) })
	var routes, urls []string
	for range *brokers {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		routes = append(routes, listener.Addr().String())
		ok(listener.Close())
	}
	for i, route := range routes {
		path := filepath.Join(folder, fmt.Sprint(i))
		config := fmt.Sprintf("server_name: n%d\njetstream { store_dir: %q }\n", i, path)
		if *brokers > 1 {
			config += fmt.Sprintf("cluster { name: bench, listen: %q, routes: [\"nats://%s\"] }\n", route, strings.Join(routes, `", "nats://`))
		}
		ok(os.WriteFile(path+".conf", []byte(config), 0o600))
		urls = append(urls, r.spawn("broker", path+".conf"))
	}
	r.url = urls[0]
	r.grpc = must(grpc.NewClient(r.spawn("worker", urls[len(urls)-1]), grpc.WithTransportCredentials(insecure.NewCredentials())))
	r.conn, r.nats = must(transport.Connect(ctx, r.url, transport.Config{})), must(nats.Connect(r.url))
	r.mesh = must(dispatcher.New(r.conn, dispatcher.Config{}))
	r.closers = append(r.closers, r.nats.Close, func() { ok(r.conn.Close()); ok(r.grpc.Close()) })
	return r
}

// spawn starts this program in a role, and returns the address that it prints.
func (r *rig) spawn(role string, arguments ...string) string {
	command := exec.Command(must(os.Executable()), append([]string{"-role", role, "-profile", *profile}, arguments...)...)
	command.Stderr = os.Stderr
	stdin, stdout := must(command.StdinPipe()), must(command.StdoutPipe())
	ok(command.Start())
	r.pids = append(r.pids, command.Process.Pid)
	r.closers = append(r.closers, func() { ok(stdin.Close()); ok(command.Wait()) })
	return strings.TrimSpace(must(bufio.NewReader(stdout).ReadString('\n')))
}

// converse starts a command, and returns what sends it a line and reads its answer.
func (r *rig) converse(command *exec.Cmd, ifEnded string) func(string) string {
	command.Stderr = os.Stderr
	stdin, stdout := must(command.StdinPipe()), bufio.NewReader(must(command.StdoutPipe()))
	ok(command.Start())
	r.closers = append(r.closers, func() { ok(stdin.Close()); ok(command.Wait()) })
	return func(question string) string {
		must(fmt.Fprintln(stdin, question))
		answer, err := stdout.ReadString('\n')
		if err != nil {
			log.Fatal(ifEnded)
		}
		return strings.TrimSpace(answer)
	}
}

func (r *rig) close() {
	for _, closer := range slices.Backward(r.closers) {
		closer()
	}
}

// serveAt prints a child's address, and returns when its parent has gone.
func serveAt(address string) {
	fmt.Println(address)
	must(io.Copy(io.Discard, os.Stdin))
}

func runBroker(config string) {
	b := must(broker.Start(broker.Config{Listen: "127.0.0.1:0", File: config}))
	defer b.Close()
	nc := must(nats.Connect("", b.InProcess()))
	defer nc.Close()
	must(nc.Subscribe(brokerMemory, func(msg *nats.Msg) { ok(msg.Respond(fmt.Append(nil, must(inUse(ctx, none{}))))) }))
	must(nc.Subscribe(brokerTime, func(msg *nats.Msg) { ok(msg.Respond(fmt.Append(nil, processorTime().Microseconds()))) }))
	serveAt(b.ClientURL())
}
