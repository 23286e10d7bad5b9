package iceberg

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/silt/silt/metadata/catalog"
)

// getConfig gives the bucket's address as defaults, which a client's own settings replace. A reader may know the store by another name.
func (c *call) getConfig() error {
	defaults := map[string]string{}
	if service, remote := c.Location.Service(); remote {
		if service.Region != "" {
			defaults["s3.region"], defaults["client.region"] = service.Region, service.Region
		}
		if service.Endpoint != "" {
			defaults["s3.endpoint"], defaults["s3.path-style-access"] = service.Endpoint, "true"
		}
	}
	var endpoints []string // Without this list, clients assume that the catalog also writes.
	for _, route := range slices.Sorted(maps.Keys(routes)) {
		endpoints = append(endpoints, strings.Replace(route, " ", " /v1/{prefix}", 1))
	}
	return c.answer(http.StatusOK, object{"defaults": defaults, "overrides": object{}, "endpoints": endpoints})
}

var namespace = []string{catalog.Namespace}

func checkNamespace(name string) error {
	if name != catalog.Namespace {
		return refuse(http.StatusNotFound, "NoSuchNamespaceException", "the only namespace is %s, not %.100q", catalog.Namespace, name)
	}
	return nil
}

func (c *call) listNamespaces() error {
	parent := c.r.URL.Query().Get("parent")
	if parent == "" {
		return c.answer(http.StatusOK, object{"namespaces": [][]string{namespace}})
	}
	if err := checkNamespace(parent); err != nil {
		return err
	}
	return c.answer(http.StatusOK, object{"namespaces": [][]string{}})
}

// answerInNamespace answers if the path names the namespace.
func (c *call) answerInNamespace(status int, body object) error {
	if err := checkNamespace(c.r.PathValue("namespace")); err != nil {
		return err
	}
	return c.answer(status, body)
}

func (c *call) getNamespace() error {
	return c.answerInNamespace(http.StatusOK, object{"namespace": namespace, "properties": object{}})
}

func (c *call) hasNamespace() error { return c.answerInNamespace(http.StatusNoContent, nil) }

// Trino lists views along with tables.
func (c *call) listViews() error {
	return c.answerInNamespace(http.StatusOK, object{"identifiers": []object{}})
}
