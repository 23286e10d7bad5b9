package console

import (
	"bytes"
	"errors"
	"path"
	"time"
)

// A page that refreshes waits refreshRatio times as long as it took to build, within these bounds. So an open tab takes only a small
// part of a core, even on a large cluster.
const (
	minRefresh   = 2 * time.Second
	maxRefresh   = 30 * time.Second
	refreshRatio = 40
)

// A section is an entry of the menu. Its icon is an SVG path in a square of 16 units.
type section struct{ Name, Title, Address, Icon string }

var sections = []section{
	{"gateways", "Overview", "/", "M2 2h5v5H2zM9 2h5v5H9zM2 9h5v5H2zM9 9h5v5H9z"},
	{"traffic", "Traffic", "/traffic", "M1.5 8.5h3l2-6 3 11 2-5h3"},
	{"topics", "Topics", "/topics", "M2 3.5h12M2 8h12M2 12.5h8"},
	{"schemas", "Schemas", "/schemas", "M6 2C3 2 5.5 8 2 8c3.5 0 1 6 4 6M10 2c3 0 .5 6 4 6-3.5 0-1 6-4 6"},
	{"tables", "Tables", "/tables", "M2 2.5h12v11H2zM2 6h12M2 9.75h12M6.5 6v7.5"},
	{"groups", "Groups", "/groups", "M6 1.5h4v4H6zM1.5 10.5h4v4h-4zM10.5 10.5h4v4h-4zM8 5.5V8M3.5 10.5V8h9v2.5"},
	{"transactions", "Transactions", "/transactions", "M2 5h12l-3-3M14 11H2l3 3"},
	{"mirror", "Mirror", "/mirror", "M5.5 5.5h8.5v8.5H5.5zM10.5 5.5V2H2v8.5h3.5"},
	{"bucket", "Bucket", "/bucket", "M2 4a6 2 0 1 0 12 0A6 2 0 1 0 2 4l1.5 8.5a4.5 1.8 0 0 0 9 0L14 4"},
	{"users", "Users", "/users", "M5 4.5a3 3 0 1 0 6 0a3 3 0 1 0-6 0M2.5 14.5a5.5 4.5 0 0 1 11 0"},
	{"acls", "ACLs", "/acls", "M3 7h10v7H3zM5 7V5a3 3 0 0 1 6 0v2"},
	{"quotas", "Quotas", "/quotas", "M3 13a6.5 6.5 0 1 1 10 0M8 9.5l3-3.5"},
	{"connect", "Connect", "/connect", "M2.5 4l4 4-4 4M8.5 12.5h5"},
}

// A frame is what surrounds every page.
type frame struct {
	page
	Sections         []section
	Section, Cluster string
	Scripts, Styles  []string
	Now              int64
	RefreshMillis    int64
	Paused, Failed   bool
	Outage           *outage
}

func (c *console) render(r request, section string, p page) ([]byte, error) {
	f := frame{
		page: p, Sections: sections, Section: section, Cluster: c.ClusterID, Now: time.Now().UnixMilli(), Outage: c.outage(),
		Paused: r.query.Has("paused"), Failed: p.template == "mistake",
		RefreshMillis: minRefresh.Milliseconds(),
	}
	if f.Outage == nil { // In an outage the time went on waiting, and the visitor wants to see the recovery.
		f.RefreshMillis = min(max(refreshRatio*time.Since(r.arrived), minRefresh), maxRefresh).Milliseconds()
	}
	for _, name := range p.assets {
		if path.Ext(name) == ".js" {
			f.Scripts = append(f.Scripts, name)
		} else {
			f.Styles = append(f.Styles, name)
		}
	}
	var html bytes.Buffer
	err := errors.Join(
		c.templates.ExecuteTemplate(&html, "top", f),
		c.templates.ExecuteTemplate(&html, p.template, p.Body),
		c.templates.ExecuteTemplate(&html, "bottom", f))
	return html.Bytes(), err
}
