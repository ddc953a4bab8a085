package deploy

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

type composeService struct {
	Image       string
	Build       *struct{}
	Command     []string
	Environment map[string]string
	Configs     []struct{ Source, Target string }
	Healthcheck struct{ Test []string }
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
}

func TestComposeFile(t *testing.T) {
	t.Parallel()
	var file struct {
		Services map[string]composeService
		Configs  map[string]struct{ File string }
	}
	resolved := output(t, []string{"ACTIONMESH_API_KEYS=tester:key"}, "docker-compose", "-f", shipped("docker-compose.yml"), "config", "--format", "json")
	check.OK(t, json.Unmarshal([]byte(resolved), &file))
	check.True(t, len(file.Services["worker"].Ports) == 0, "workers that publish a port cannot scale")
	builds := map[string]int{}
	for _, service := range file.Services {
		if service.Build != nil {
			builds[service.Image]++
		}
	}
	check.Equal(t, builds, map[string]int{"actionmesh": 1, "actionmesh-python": 1})
	file.Services["worker-2"] = file.Services["worker"]

	s, names := newStage(t), slices.Sorted(maps.Keys(file.Services))
	for _, name := range names {
		s.hosts[name] = name
		for _, port := range file.Services[name].Ports {
			check.Equal(t, port.HostIP, "127.0.0.1")
		}
	}
	up := func(names []string) (started []*process.Process) {
		for _, name := range names {
			service := file.Services[name]
			c := container{name: name, args: service.Command, env: service.Environment, files: map[string]string{}}
			for _, config := range service.Configs {
				c.files[config.Target] = read(t, file.Configs[config.Source].File)
			}
			started = append(started, s.start(c))
		}
		for _, name := range names {
			probe := strings.Fields(s.localize(name, strings.Join(file.Services[name].Healthcheck.Test, " ")))
			check.Equal(t, probe[:2], []string{"CMD", "/actionmesh"})
			awaitHealthy(t, probe[len(probe)-1])
			user{}.does(t, probe[2:]...)
		}
		return started
	}
	check.Equal(t, names[:3], []string{"broker-1", "broker-2", "broker-3"})
	brokers := up(names[:3])
	up(names[3:])

	host := user{"-s", fmt.Sprint(s.address("broker-1", "4222"), ",", s.address("broker-2", "4222"))}
	host.callsLive(t)
	host.callsPython(t)
	id := host.callsDurably(t)
	callsThroughGateway(t, s.address("gateway", "8080"), "key")
	check.Contains(t, host.does(t, "doctor"), "am_port_compose, replicas: 3", "replicas: 3, file storage")

	brokers[2].Kill()
	check.Equal(t, host.does(t, "attach", id), "KEPT")
	user{}.cannot(t, "probe", "http://"+s.address("broker-3", "8222")+"/healthz")
}

// The build stage's command has to give a program that an empty image can run.
func TestDockerfile(t *testing.T) {
	t.Parallel()
	text := read(t, shipped("Dockerfile"))
	version, _, _ := strings.Cut(strings.SplitN(read(t, shipped("go.mod")), "\ngo 1.", 2)[1], ".")
	check.Contains(t, text, "golang:1."+version+" ", "CGO_ENABLED=0", "./cmd/actionmesh", "FROM scratch", "USER 65532:65532")
	check.Contains(t, read(t, shipped("deploy/python/Dockerfile")), "golang:1."+version+" ", "CGO_ENABLED=0", "USER 65532:65532")
}
