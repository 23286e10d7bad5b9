package console

import (
	"cmp"
	"context"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/web"
)

// A Listener is an address at which this gateway serves Kafka's clients, and what it asks of them.
type Listener struct {
	Address                string // As clients are told it.
	TLS, SASL, Certificate bool
}

// A way is how to reach the cluster through one listener.
type way struct {
	Listener
	Protocol, User, Mechanism string
	Flags                     string // For silt's commands.
	Local                     bool   // The address works only on the gateway's machine.
	NeedsACLs                 bool   // Clients are anonymous here, and ACLs bind them.
	NeedsTopic                bool
}

func (c *console) connect(_ context.Context, r request) (page, error) {
	return page{template: "connect", Title: "Connect", Body: c.ways(r)}, nil
}

// ways returns a way for each listener. Those that work without further ACLs come first.
func (c *console) ways(r request) []way {
	policy := c.Store.Policy.Current()
	// Whoever has logged in to the console is a superuser with a password, so the commands work with that login.
	user, _, _ := r.BasicAuth()
	user = cmp.Or(user, access.Admin)
	mechanism := access.SHA512
	if _, has := policy.Verifiers[access.Credential{User: user, Mechanism: mechanism}]; !has && policy.HasUser(user) {
		mechanism = access.SHA256
	}
	var ready, others []way
	for _, l := range c.Listeners {
		w := way{
			Listener: l, Protocol: "PLAINTEXT", Flags: "-b " + shellWord(l.Address), Local: isLocal(l.Address),
			NeedsACLs: policy.Enforced && !l.SASL && !l.Certificate, NeedsTopic: c.NoAutoCreateTopics,
		}
		if l.TLS {
			w.Protocol, w.Flags = "SSL", w.Flags+" --tls"
		}
		if l.SASL {
			w.Protocol, w.User, w.Mechanism = "SASL_"+w.Protocol, user, mechanismNames[mechanism]
			w.Flags += " --user " + shellWord(user)
		}
		if l.SASL && mechanism != access.SHA512 {
			w.Flags += " --mechanism " + w.Mechanism
		}
		if w.NeedsACLs {
			others = append(others, w)
		} else {
			ready = append(ready, w)
		}
	}
	return slices.Concat(ready, others)
}

func isLocal(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return web.IsLocal(host)
}

var plainWord = regexp.MustCompile(`^[\w.:@/=,+-]+$`)

// shellWord quotes a text, if need be, so that a shell takes it as one word.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
