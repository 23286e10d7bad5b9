package gateway

import (
	"net"
	"strings"
	"testing"

	"github.com/silt/silt/gateway/internal/transport"
	"github.com/silt/silt/internal/access"
)

// unbound is a listener that has an address and no socket.
type unbound struct {
	net.Listener
	ip string
}

func (u unbound) Addr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(u.ip)} }

func TestStartUpWarnsOfAListenerThatIsOpenToTheNetworkOrClosedToAll(t *testing.T) {
	users := map[access.Credential]access.Verifier{{User: access.Admin}: {}}
	for _, test := range []struct {
		scheme, ip, clientCA string
		policy               *access.Policy
		want                 string
	}{
		{"plaintext", "127.0.0.1", "", &access.Policy{}, ""},
		{"plaintext", "::1", "", &access.Policy{}, ""},
		{"plaintext", "0.0.0.0", "", &access.Policy{}, "read and write every topic"},
		{"plaintext", "::", "ca.pem", &access.Policy{}, "read and write every topic"},
		{"plaintext", "192.0.2.1", "", &access.Policy{Enforced: true}, "what ACLs allow User:ANONYMOUS"},
		{"ssl", "0.0.0.0", "", &access.Policy{}, "no authentication"},
		{"ssl", "0.0.0.0", "ca.pem", &access.Policy{}, ""},
		{"sasl_plaintext", "0.0.0.0", "", &access.Policy{Verifiers: users}, "no TLS"},
		{"sasl_ssl", "0.0.0.0", "", &access.Policy{Verifiers: users}, ""},
		{"sasl_ssl", "127.0.0.1", "", &access.Policy{}, "nobody can log in"},
	} {
		s := &server{cfg: Config{Security: Security{TLSClientCA: test.clientCA}}}
		secured := transport.Protocol{TLS: strings.HasSuffix(test.scheme, "ssl"), SASL: strings.HasPrefix(test.scheme, "sasl")}
		got := strings.Join(s.warnings(transport.Listener{Listener: unbound{ip: test.ip}, Protocol: secured}, test.policy), "\n")
		if !strings.Contains(got, test.want) || test.want == "" && got != "" {
			t.Errorf("%s://%s: got %q, want %q", test.scheme, test.ip, got, test.want)
		}
	}
}
