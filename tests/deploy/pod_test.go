//go:build deploy

package deploy

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

type metadata struct {
	Name   string
	Labels map[string]string
}

type pod struct {
	Metadata metadata
	Spec     struct {
		NodeName, Hostname, Subdomain string
		ServiceAccountName            string
		EnableServiceLinks            bool
		TerminationGracePeriodSeconds int
		InitContainers, Containers    []podContainer
		Volumes                       []struct {
			Name      string
			Secret    struct{ SecretName string }
			Projected struct {
				Sources []struct {
					ServiceAccountToken *struct{ Path string }
					ConfigMap           struct{ Name string }
				}
			}
		}
	}
}

type podContainer struct {
	Command, Args []string
	Env           []struct {
		Name, Value string
		ValueFrom   struct {
			SecretKeyRef     struct{ Name, Key string }
			FieldRef         struct{ FieldPath string }
			ResourceFieldRef struct{ Resource string }
		}
	}
	EnvFrom      []struct{ SecretRef struct{ Name string } }
	VolumeMounts []volumeMount
	Resources    struct{ Requests map[string]string }
	Ports        []struct {
		Name          string
		ContainerPort int
	}
	ReadinessProbe, LivenessProbe probe
}

type volumeMount struct{ Name, MountPath string }

type probe struct{ HTTPGet struct{ Path, Port string } }

type kubeService struct {
	Metadata metadata
	Spec     struct {
		ClusterIP string
		Selector  map[string]string
		Ports     []struct {
			Name, TargetPort string
			Port             int
		}
	}
}

// secrets are the keys and values of each Secret.
type secrets map[string]map[string]string

func selects(selector, labels map[string]string) bool {
	for name, value := range selector {
		if labels[name] != value {
			return false
		}
	}
	return true
}

func (p pod) address(ip, portName string) string {
	for _, port := range p.Spec.Containers[0].Ports {
		if port.Name == portName {
			return fmt.Sprint(ip, ":", port.ContainerPort)
		}
	}
	return ""
}

func (p pod) url(ip string, of probe) string {
	return "http://" + p.address(ip, of.HTTPGet.Port) + of.HTTPGet.Path
}

// volumes makes a folder for each of the pod's volumes.
func (p pod) volumes(t *testing.T, secrets secrets) map[string]string {
	t.Helper()
	folders := map[string]string{}
	for _, volume := range p.Spec.Volumes {
		folders[volume.Name] = t.TempDir()
		for key, value := range secrets[volume.Secret.SecretName] {
			must(t, os.WriteFile(filepath.Join(folders[volume.Name], key), []byte(value), 0o600))
		}
	}
	return folders
}

// container does the kubelet's part: it fills in variables and arguments, and mounts the volumes.
func (p pod) container(t *testing.T, spec podContainer, secrets secrets, folders map[string]string) *container {
	t.Helper()
	c := &container{ip: newIP(), env: map[string]string{}, grace: time.Duration(p.Spec.TerminationGracePeriodSeconds) * time.Second}
	c.probe = p.url(c.ip, spec.ReadinessProbe)

	fields := map[string]string{
		"metadata.name": p.Metadata.Name, "spec.nodeName": p.Spec.NodeName, "status.podIP": c.ip, "requests.cpu": spec.Resources.Requests["cpu"],
	}
	for name, value := range p.Metadata.Labels {
		fields["metadata.labels['"+name+"']"] = value
	}
	for _, from := range spec.EnvFrom {
		maps.Copy(c.env, secrets[from.SecretRef.Name])
	}
	var references []string
	for _, v := range spec.Env {
		from := v.ValueFrom
		c.env[v.Name] = cmp.Or(v.Value, secrets[from.SecretKeyRef.Name][from.SecretKeyRef.Key],
			fields[from.FieldRef.FieldPath], fields[from.ResourceFieldRef.Resource])
		if c.env[v.Name] == "" {
			t.Fatalf("%s has no value for %s, with the labels %v", p.Metadata.Name, v.Name, p.Metadata.Labels)
		}
		references = append(references, "$("+v.Name+")", c.env[v.Name])
	}
	for _, arg := range spec.Args {
		c.args = append(c.args, strings.NewReplacer(references...).Replace(arg))
	}

	for _, mount := range spec.VolumeMounts {
		c.here = append(c.here, mount.MountPath, folders[mount.Name])
	}
	return c
}

// join adds to the network the names that the cluster's DNS would give a pod.
func (n network) join(p pod, ip, namespace string, services []kubeService) {
	for _, s := range services {
		for _, port := range s.Spec.Ports {
			if !selects(s.Spec.Selector, p.Metadata.Labels) {
				continue
			}
			name := fmt.Sprintf("%s.%s.svc:%d", s.Metadata.Name, namespace, port.Port)
			n[name] = p.address(ip, port.TargetPort)
			if s.Spec.ClusterIP == "None" && s.Metadata.Name == p.Spec.Subdomain {
				n[p.Spec.Hostname+"."+name] = n[name]
			}
		}
	}
}
