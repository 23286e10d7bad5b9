//go:build deploy

package deploy

import (
	"crypto/rand"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/silt/silt/internal/testkit/authtest"
)

// A kubernetes is a real control plane, whose nodes and volumes are only records. It creates and places pods, and runs none.
type kubernetes struct {
	url, token, config string
	authority          string // The file with the certificate of the authority that signed the API server's.
	client             *http.Client
}

func startKubernetes(t *testing.T) *kubernetes {
	t.Helper()
	ip, authority := newIP(), authtest.NewAuthority(t)
	server := authority.Issue(pkix.Name{CommonName: "kubernetes"})
	k := &kubernetes{
		url: "https://" + ip + ":6443", token: rand.Text(), authority: authority.File,
		client: &http.Client{Timeout: waitTimeout, Transport: &http.Transport{TLSClientConfig: authority.Client(nil)}},
	}
	k.config = write(t, "kubeconfig", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": %q, "certificate-authority": %q, "tls-server-name": "localhost"}}],
		"users": [{"name": "test", "user": {"token": %q}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}`, k.url, authority.File, k.token))

	etcd, peers := "http://"+ip+":2379", "http://"+ip+":2380"
	serve(t, tool(t, "etcd", "--data-dir="+t.TempDir(), "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers))
	serve(t, tool(t, "kube-apiserver", "--etcd-servers="+etcd, "--bind-address="+ip, "--advertise-address="+ip,
		"--authorization-mode=RBAC", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--tls-cert-file="+server.File, "--tls-private-key-file="+server.KeyFile,
		"--token-auth-file="+write(t, "tokens", k.token+",test,test,system:masters"),
		"--service-account-issuer="+k.url, "--service-account-key-file="+server.File, "--service-account-signing-key-file="+server.KeyFile,
		"--disable-admission-plugins=TaintNodesByCondition", // No kubelet would say that a node is ready.
		"--feature-gates=PodTopologyLabelsAdmission=true"))  // The default from 1.35.
	eventually(t, func() error {
		_, err := k.call(http.MethodGet, "/readyz", "")
		return err
	})

	// One zone has most of the nodes and nearly all the room, so that pods do not spread by luck.
	for i, zone := range []string{"a", "a", "a", "b", "c"} {
		room := map[bool]int{true: 1000, false: 10}[zone == "a"]
		k.create(t, "/api/v1/nodes", `{"metadata": {"name": "node-%d",
			"labels": {"kubernetes.io/hostname": "node-%[1]d", "topology.kubernetes.io/zone": %q}},
			"status": {"capacity": {"cpu": "%d", "memory": "%[3]dGi", "pods": "100"}}}`, i, zone, room)
	}
	k.create(t, "/api/v1/nodes", `{"metadata": {"name": "without-zone"}}`) // It has no room for a pod.
	for i := range 6 {
		k.create(t, "/api/v1/persistentvolumes", `{"metadata": {"name": "volume-%d"}, "spec": {"capacity": {"storage": "10Gi"},
			"accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/nowhere"}}}`, i)
	}
	// These resource definitions accept any spec, so that the chart installs. The operators' own definitions would check it.
	for _, kind := range [][3]string{
		{"ServiceMonitor", "monitoring.coreos.com", "v1"}, {"PrometheusRule", "monitoring.coreos.com", "v1"}, {"ScaledObject", "keda.sh", "v1alpha1"},
	} {
		k.create(t, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", `{"metadata": {"name": "%s.%s"},
			"spec": {"group": %[2]q, "scope": "Namespaced", "names": {"plural": %[1]q, "kind": %[3]q},
			"versions": [{"name": %[4]q, "served": true, "storage": true,
			"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`,
			strings.ToLower(kind[0])+"s", kind[1], kind[0], kind[2])
	}

	common := []string{"--kubeconfig=" + k.config, "--secure-port=0", "--leader-elect=false"}
	serve(t, tool(t, "kube-scheduler", common...))
	serve(t, tool(t, "kube-controller-manager", append(common, "--flex-volume-plugin-dir="+t.TempDir(),
		"--controllers=statefulset,deployment,replicaset,persistentvolume-binder,horizontalpodautoscaling,disruption")...))
	return k
}

func (k *kubernetes) call(method, path, body string) (string, error) {
	request, err := http.NewRequest(method, k.url+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+k.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := k.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s", method, path, answer)
	}
	return string(answer), err
}

func (k *kubernetes) create(t *testing.T, path, format string, args ...any) {
	t.Helper()
	_, err := k.call(http.MethodPost, path, fmt.Sprintf(format, args...))
	must(t, err)
}

func (k *kubernetes) get(t *testing.T, path string) string {
	t.Helper()
	answer, err := k.call(http.MethodGet, path, "")
	must(t, err)
	return answer
}
