// Package traffic describes what a cluster's clients do, by topic and by client. Gateways pass its queries and reports to each
// other and to silt cluster top as JSON, so the names in that JSON must not change.
package traffic

// An API is a kind of request whose traffic is counted apart.
type API int

// The APIs. Other stands for all that move no records.
const (
	Produce API = iota
	Fetch
	ShareFetch
	Other
)

// APIs lists every API.
var APIs = [...]API{Produce, Fetch, ShareFetch, Other}

func (a API) String() string { return [...]string{"Produce", "Fetch", "ShareFetch", "other"}[a] }

// Counts are amounts, or amounts per second. Errors counts the requests that had any error.
type Counts struct {
	Bytes    float64 `json:"bytes"`
	Records  float64 `json:"records"`
	Requests float64 `json:"requests"`
	Errors   float64 `json:"errors"`
}

// Plus returns the sum of two counts.
func (c Counts) Plus(d Counts) Counts {
	return Counts{c.Bytes + d.Bytes, c.Records + d.Records, c.Requests + d.Requests, c.Errors + d.Errors}
}

// Usage has the counts of each API.
type Usage struct {
	Produce    Counts `json:"produce,omitzero"`
	Fetch      Counts `json:"fetch,omitzero"`
	ShareFetch Counts `json:"share_fetch,omitzero"`
	Other      Counts `json:"other,omitzero"`
}

// Of returns the counts of one API.
func (u *Usage) Of(api API) *Counts {
	return [...]*Counts{&u.Produce, &u.Fetch, &u.ShareFetch, &u.Other}[api]
}

// Add adds another usage to this one.
func (u *Usage) Add(other *Usage) {
	u.Produce, u.Fetch = u.Produce.Plus(other.Produce), u.Fetch.Plus(other.Fetch)
	u.ShareFetch, u.Other = u.ShareFetch.Plus(other.ShareFetch), u.Other.Plus(other.Other)
}

// Scale multiplies every count by a factor.
func (u *Usage) Scale(by float64) {
	for _, api := range APIs {
		c := u.Of(api)
		*c = Counts{c.Bytes * by, c.Records * by, c.Requests * by, c.Errors * by}
	}
}

// Out returns the counts of both kinds of fetch together.
func (u *Usage) Out() Counts { return u.Fetch.Plus(u.ShareFetch) }

// All returns the counts of all APIs together.
func (u *Usage) All() Counts { return u.Produce.Plus(u.Out()).Plus(u.Other) }
