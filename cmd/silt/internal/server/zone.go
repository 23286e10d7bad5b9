package server

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/silt/silt/internal/auth"
)

const (
	zoneLabel         = "topology.kubernetes.io/zone"
	kubernetesTimeout = 30 * time.Second
)

type zoneFileFlag struct {
	ZoneFile string `placeholder:"FILE" help:"A file that names the zone, which is read if there is no --zone."`
}

// zone returns the given zone. If that is empty and there is a --zone-file, it returns the zone in that file.
func (f zoneFileFlag) zone(given string) (string, error) {
	file := strings.TrimSpace(f.ZoneFile)
	if file == "" || strings.TrimSpace(given) != "" {
		return given, nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("--zone-file: %w", err)
	}
	zone := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	if zone == "" { // If gateways ran without a zone, both copies of a record could land in the same zone.
		return "", fmt.Errorf("--zone-file: %s is empty", file)
	}
	return zone, nil
}

// NodeZoneCommand is silt node-zone.
type NodeZoneCommand struct {
	Node string `arg:"" help:"The node's name."`
	File string `arg:"" help:"The file to write, for a gateway's --zone-file."`

	ServiceAccount string `default:"/var/run/secrets/kubernetes.io/serviceaccount" placeholder:"DIR" help:"The folder with the pod's token and ca.crt."`
}

// Run writes the node's zone label to the file.
func (c *NodeZoneCommand) Run(ctx context.Context) error {
	labels, err := c.labels(ctx)
	if err != nil {
		return fmt.Errorf("get node %q: %w", c.Node, err)
	}
	if labels[zoneLabel] == "" {
		return fmt.Errorf("node %q has no label %s; add it, or set the chart's gateway.zones to false", c.Node, zoneLabel)
	}
	return os.WriteFile(c.File, []byte(labels[zoneLabel]+"\n"), 0o644)
}

// labels gets the node's labels from the API server, whose address Kubernetes puts in every container's environment. It tries only
// once, since Kubernetes restarts an init container that fails.
func (c *NodeZoneCommand) labels(ctx context.Context) (map[string]string, error) {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return nil, errors.New("this command runs in a pod, where KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are set")
	}
	trusted, err := auth.ReadAuthorities("--service-account", filepath.Join(c.ServiceAccount, "ca.crt"))
	if err != nil {
		return nil, err
	}
	token, err := os.ReadFile(filepath.Join(c.ServiceAccount, "token"))
	if err != nil {
		return nil, fmt.Errorf("--service-account: %w", err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+net.JoinHostPort(host, port)+"/api/v1/nodes/"+url.PathEscape(c.Node), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	client := http.Client{Timeout: kubernetesTimeout, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}}}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10))
		return nil, fmt.Errorf("%s: %s", response.Status, reason)
	}
	var node struct {
		Metadata struct{ Labels map[string]string }
	}
	err = json.NewDecoder(response.Body).Decode(&node)
	return node.Metadata.Labels, err
}
