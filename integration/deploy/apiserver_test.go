package deploy

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
)

// An apiServer is a real kube-apiserver on a real etcd.
type apiServer struct {
	url    string
	client *http.Client
}

func startAPIServer(t *testing.T) apiServer {
	etcd, server := check.Program(t, "etcd"), check.Program(t, "kube-apiserver")
	store, peers, address := "http://"+proxy.FreeAddress(), "http://"+proxy.FreeAddress(), proxy.FreeAddress()
	process.Other(t, etcd, "--data-dir", t.TempDir(), "--unsafe-no-fsync", "--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers).Begin()
	awaitHealthy(t, store+"/health")

	certificate, key := newCertificate(t)
	keyFile := write(t, "tls.key", key)
	process.Other(t, server, "--etcd-servers", store, "--bind-address", "127.0.0.1", "--secure-port", strings.TrimPrefix(address, "127.0.0.1:"),
		"--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.0.0.0/24",
		"--tls-cert-file", write(t, "tls.crt", certificate), "--tls-private-key-file", keyFile,
		"--service-account-issuer", "test", "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile,
		"--token-auth-file", write(t, "tokens.csv", "admin,admin,1,system:masters\n"),
		"--disable-admission-plugins", "ServiceAccount").Begin() // no controller makes the accounts
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(certificate))
	api := apiServer{"https://" + address, &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}}
	api.await(t, "/readyz")
	return api
}

func (api apiServer) await(t *testing.T, path string) {
	t.Helper()
	check.Eventually(t, path+" answers", func() bool {
		status, _ := request(api.client, http.MethodGet, api.url+path, "admin", "")
		return status == http.StatusOK
	})
}

// create refuses unknown fields, as kubectl does.
func (api apiServer) create(path, body string) (created bool, answer string) {
	status, answer := request(api.client, http.MethodPost, api.url+path+"?fieldValidation=Strict", "admin", body)
	return status == http.StatusCreated, answer
}

func (api apiServer) mustCreate(t *testing.T, path, body string) {
	t.Helper()
	created, answer := api.create(path, body)
	check.True(t, created, "%s: %s", path, answer)
}

type tree = map[string]any

func asJSON(value tree) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// podOf returns a pod of a workload, or "". Pod security judges only pods.
func podOf(workload tree) string {
	spec, _ := workload["spec"].(tree)
	template, _ := spec["template"].(tree)
	if template == nil {
		return ""
	}
	pod := maps.Clone(template["spec"].(tree))
	if spec["volumeClaimTemplates"] != nil {
		pod["volumes"] = append(pod["volumes"].([]any), tree{"name": "data", "persistentVolumeClaim": tree{"claimName": "data"}})
	}
	return asJSON(tree{"metadata": tree{"generateName": "pod-"}, "spec": pod})
}

func TestKubernetesAcceptsTheChart(t *testing.T) {
	check.Long(t, "it starts a Kubernetes API server")
	t.Parallel()
	rendered := render(t, "plain") + render(t, "full", everything)
	api := startAPIServer(t)
	api.mustCreate(t, "/api/v1/namespaces", `{"metadata":{"name":"mesh","labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`)
	const pods = "/api/v1/namespaces/mesh/pods"
	_, refusal := api.create(pods, `{"metadata":{"name":"lax"},"spec":{"containers":[{"name":"a","image":"a"}]}}`)
	check.Contains(t, refusal, "violates PodSecurity")

	// The operators' own definitions are not at hand, so these accept any spec.
	for kind, groupVersion := range map[string]string{"ServiceMonitor": "monitoring.coreos.com/v1", "PrometheusRule": "monitoring.coreos.com/v1", "ScaledObject": "keda.sh/v1alpha1"} {
		group, version, _ := strings.Cut(groupVersion, "/")
		plural := strings.ToLower(kind) + "s"
		api.mustCreate(t, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", fmt.Sprintf(`{"metadata":{"name":"%s.%s"},"spec":{"group":%[2]q,
			"scope":"Namespaced","names":{"plural":%[1]q,"kind":%[3]q},"versions":[{"name":%[4]q,"served":true,"storage":true,
			"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}}]}}`, plural, group, kind, version))
		api.await(t, "/apis/"+groupVersion+"/"+plural)
	}

	kinds := map[string]bool{}
	for _, object := range decodeAll[tree](t, rendered) {
		kind, prefix := object["kind"].(string), "/apis/"+object["apiVersion"].(string)
		if kinds[kind] = true; prefix == "/apis/v1" {
			prefix = "/api/v1"
		}
		api.mustCreate(t, prefix+"/namespaces/mesh/"+strings.ToLower(kind)+"s", asJSON(object))
		if pod := podOf(object); pod != "" {
			api.mustCreate(t, pods, pod)
		}
	}
	for _, kind := range strings.Fields("StatefulSet Deployment Service Secret ConfigMap PodDisruptionBudget ServiceMonitor PrometheusRule ScaledObject") {
		check.True(t, kinds[kind], "the chart has no %s", kind)
	}
}
