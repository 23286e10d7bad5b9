//go:build deploy

package deploy

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/testkit/netfault"
)

const zoneLabel = "topology.kubernetes.io/zone"

func TestChartAsksForNodesOnlyWhereItMust(t *testing.T) {
	t.Parallel()
	for flags, asks := range map[string]bool{
		"--kube-version=1.27.0":                           true,
		"--kube-version=1.34.2-eks-1":                     true,
		"--kube-version=1.35.0-eks-1":                     false,
		"--kube-version=1.34.0 --set=gateway.zones=false": false,
	} {
		out := output(t, tool(t, "helm", append([]string{"template", "silt", inRepo("deploy/chart"), requiredValues}, strings.Fields(flags)...)...))
		for _, text := range []string{"kind: ClusterRole", "initContainers", "serviceAccountToken", "--zone-file"} {
			want(t, "with "+flags+" the chart has "+text, strings.Contains(out, text), asks)
		}
	}
}

// chartAsFrom135 returns a copy of the chart that treats this control plane as Kubernetes 1.35.
// That works because the control plane has 1.35's zone labels turned on.
func chartAsFrom135(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(inRepo("deploy/chart"))))
	helpers := filepath.Join(dir, "templates", "_helpers.tpl")
	must(t, os.WriteFile(helpers, []byte(strings.Replace(read(t, helpers), "<1.35.0-0", "<1.0.0-0", 1)), 0o600))
	return dir
}

// initialize runs a pod's init containers to their end, with the access to the API server that a kubelet gives them.
func (r *release) initialize(t *testing.T, p pod, secrets secrets, folders map[string]string) {
	t.Helper()
	for _, volume := range p.Spec.Volumes {
		for _, source := range volume.Projected.Sources {
			if token := source.ServiceAccountToken; token != nil {
				issued, err := r.call(http.MethodPost, "/api/v1/namespaces/"+r.namespace+"/serviceaccounts/"+p.Spec.ServiceAccountName+"/token", `{"spec": {}}`)
				must(t, err)
				text := decode[struct{ Status struct{ Token string } }](t, issued).Status.Token
				must(t, os.WriteFile(filepath.Join(folders[volume.Name], token.Path), []byte(text), 0o600))
				want(t, "the gateway has the token", slices.ContainsFunc(p.Spec.Containers[0].VolumeMounts, func(m volumeMount) bool { return m.Name == volume.Name }), false)
			}
			if source.ConfigMap.Name == "kube-root-ca.crt" {
				must(t, os.WriteFile(filepath.Join(folders[volume.Name], "ca.crt"), []byte(read(t, r.authority)), 0o600))
			}
		}
	}
	for _, spec := range p.Spec.InitContainers {
		// The API server's certificate is for 127.0.0.1, where this proxy listens.
		host, port, err := net.SplitHostPort(netfault.New(t, strings.TrimPrefix(r.url, "https://")).Addr())
		must(t, err)
		args, env := p.container(t, spec, secrets, folders).commandLine()
		env = append(env, "KUBERNETES_SERVICE_HOST="+host, "KUBERNETES_SERVICE_PORT="+port)
		output(t, withEnv(tool(t, binary, args...), env...))

		for node, complaint := range map[string]string{"absent": "404", "without-zone": "has no label " + zoneLabel} {
			args[slices.Index(args, p.Spec.NodeName)] = node
			out, err := withEnv(tool(t, binary, args...), env...).CombinedOutput()
			want(t, "a failure with "+complaint+" in "+string(out), err != nil && strings.Contains(string(out), complaint), true)
			args[slices.Index(args, node)] = p.Spec.NodeName
		}
	}
}
