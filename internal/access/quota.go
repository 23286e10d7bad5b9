package access

import (
	"cmp"

	"github.com/silt/silt/internal/text"
)

// A Rate is what a quota limits, by its name in the Kafka protocol.
type Rate string

// The rates.
const (
	Produced Rate = "producer_byte_rate"
	Fetched  Rate = "consumer_byte_rate"
)

// A Scope says which users, or which client ids, a quota applies to.
type Scope int8

// The scopes.
const (
	Shared  Scope = iota // All of them, and they share one allowance.
	Default              // All that no other quota names, and each has an allowance of its own.
	Named                // Only the one that Part.Name names.
)

// A Part is a quota's user or its client id.
type Part struct {
	Scope Scope
	Name  string
}

// An Entity is whom a quota is for.
type Entity struct{ User, Client Part }

// A Quota names one limit.
type Quota struct {
	Entity
	Rate Rate
}

func (p *Policy) indexQuotas() {
	p.decodedQuotas = map[Quota]float64{}
	for stored, limit := range p.Quotas {
		q := stored
		q.User.Name, q.Client.Name = text.Decode(q.User.Name), text.Decode(q.Client.Name)
		if q != stored {
			p.decodedQuotas[q] = max(p.decodedQuotas[q], limit)
		}
	}
}

// QuotaOf returns the limit on a client's rate, or 0 if there is none. If several quotas match, it picks one in Kafka's order
// of precedence. Clients that get the same allowance share the limit.
func (p *Policy) QuotaOf(user, clientID string, rate Rate) (limit float64, allowance Quota) {
	if len(p.Quotas) == 0 {
		return 0, allowance
	}
	user, clientID = text.Decode(user), text.Decode(clientID)
	users, clients := []Part{{Named, user}, {Scope: Default}, {}}, []Part{{Named, clientID}, {Scope: Default}, {}}
	for _, u := range users {
		for _, c := range clients {
			q := Quota{Entity{u, c}, rate}
			if limit = cmp.Or(p.Quotas[q], p.decodedQuotas[q]); limit == 0 {
				continue
			}
			allowance.Rate = rate
			if u.Scope != Shared {
				allowance.User = users[0]
			}
			if c.Scope != Shared {
				allowance.Client = clients[0]
			}
			return limit, allowance
		}
	}
	return 0, allowance
}
