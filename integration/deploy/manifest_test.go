package deploy

import (
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// An object is the parts of a Kubernetes object that say what runs.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Replicas    int
		ServiceName string `yaml:"serviceName"`
		Selector    map[string]any
		Triggers    []struct{ Metadata struct{ Query string } }
		Template    struct {
			Metadata struct{ Labels map[string]string }
			Spec     podSpec
		}
	}
}

type reference struct{ Name, Key string }

type probe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
}

type podSpec struct {
	Containers []struct {
		Args []string
		Env  []struct {
			Name, Value string
			ValueFrom   struct {
				Field  map[string]string `yaml:"fieldRef"`
				Secret *reference        `yaml:"secretKeyRef"`
			} `yaml:"valueFrom"`
		}
		EnvFrom []struct {
			Secret reference `yaml:"secretRef"`
		} `yaml:"envFrom"`
		Ports []struct {
			Name   string
			Number string `yaml:"containerPort"`
		}
		Mounts []struct {
			Name string
			Path string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
		Startup   probe `yaml:"startupProbe"`
		Liveness  probe `yaml:"livenessProbe"`
		Readiness probe `yaml:"readinessProbe"`
	}
	Volumes []struct {
		Name      string
		ConfigMap reference `yaml:"configMap"`
		Secret    struct {
			Name string `yaml:"secretName"`
		}
	}
}

// render returns the chart's output for a release in the namespace "mesh".
func render(t *testing.T, release string, flags ...string) string {
	t.Helper()
	return output(t, nil, "helm", append([]string{"template", release, shipped("chart"), "--namespace", "mesh"}, flags...)...)
}

func decodeAll[T any](t *testing.T, documents string) (all []T) {
	t.Helper()
	for decoder := yaml.NewDecoder(strings.NewReader(documents)); ; {
		var next *T
		err := decoder.Decode(&next)
		if err == io.EOF {
			return all
		}
		if check.OK(t, err); next != nil {
			all = append(all, *next)
		}
	}
}

// A pod is a container, and the URLs of its probes.
type pod struct {
	container
	probes []string
}

// A release does the part of Kubernetes: it turns objects into pods and names.
type release struct {
	// data holds the ConfigMaps and Secrets, by name.
	data           map[string]map[string]string
	brokers, peers []pod
}

// install adds the names of a rendered chart to the stage. secrets are those that
// the operator has made.
func install(s *stage, rendered string, secrets map[string]map[string]string) *release {
	objects, r := decodeAll[object](s.t, rendered), &release{data: map[string]map[string]string{}}
	maps.Copy(r.data, secrets)
	for _, o := range objects {
		for key, value := range o.Data {
			if o.Kind == "Secret" {
				decoded, err := base64.StdEncoding.DecodeString(value)
				check.OK(s.t, err)
				o.Data[key] = string(decoded)
			}
			r.data[o.Metadata.Name] = o.Data
		}
	}
	for _, o := range objects {
		for i := range o.Spec.Replicas {
			p := r.podOf(s.t, fmt.Sprint(o.Metadata.Name, "-", i), o.Spec.Template.Spec)
			if s.hosts[p.name] = p.name; o.Kind == "StatefulSet" {
				r.brokers, s.hosts[p.name+"."+o.Spec.ServiceName] = append(r.brokers, p), p.name
			} else {
				r.peers = append(r.peers, p)
			}
			for _, service := range objects {
				if service.Kind == "Service" && selects(service.Spec.Selector, o.Spec.Template.Metadata.Labels) {
					s.hosts[service.Metadata.Name] = p.name
				}
			}
		}
	}
	return r
}

func selects(selector map[string]any, labels map[string]string) bool {
	for name, value := range selector {
		if labels[name] != value {
			return false
		}
	}
	return true
}

var variable = regexp.MustCompile(`\$\(\w+\)`)

func (r *release) podOf(t *testing.T, name string, spec podSpec) pod {
	c := spec.Containers[0]
	p := pod{container: container{name: name, args: c.Args, env: map[string]string{}, files: map[string]string{}}}
	for _, from := range c.EnvFrom {
		check.True(t, r.data[from.Secret.Name] != nil, "there is no Secret %s", from.Secret.Name)
		maps.Copy(p.env, r.data[from.Secret.Name])
	}
	for _, env := range c.Env {
		p.env[env.Name] = variable.ReplaceAllStringFunc(env.Value, func(use string) string { return p.env[use[2:len(use)-1]] })
		if secret := env.ValueFrom.Secret; secret != nil {
			p.env[env.Name] = r.data[secret.Name][secret.Key]
		} else if env.ValueFrom.Field["fieldPath"] == "metadata.name" {
			p.env[env.Name] = name
		}
	}
	volumes := map[string]map[string]string{}
	for _, volume := range spec.Volumes {
		volumes[volume.Name] = r.data[volume.ConfigMap.Name+volume.Secret.Name]
	}
	for _, mount := range c.Mounts {
		for file, text := range volumes[mount.Name] {
			p.files[mount.Path+"/"+file] = text
		}
	}
	for _, probe := range []probe{c.Startup, c.Liveness, c.Readiness} {
		for _, port := range c.Ports {
			if port.Name == probe.HTTPGet.Port {
				p.probes = append(p.probes, "http://0.0.0.0:"+port.Number+probe.HTTPGet.Path)
			}
		}
	}
	check.Equal(t, len(p.probes), 3)
	return p
}

// run starts pods, and waits until they pass their probes.
func (s *stage) run(pods ...pod) {
	s.t.Helper()
	for _, p := range pods {
		s.start(p.container)
	}
	for _, p := range pods {
		for _, url := range p.probes {
			awaitHealthy(s.t, s.localize(p.name, url))
		}
	}
}

// user returns the flags of a command that runs in the release's first peer.
func (r *release) user(s *stage) user {
	env := r.peers[0].env
	return user{"-s", s.localize("", env["NATS_URL"]), "--user", env["NATS_USER"], "--password", env["NATS_PASSWORD"], "--job-domain", env["ACTIONMESH_JOB_DOMAIN"]}
}
