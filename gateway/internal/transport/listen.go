package transport

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/silt/silt/gateway/internal/api"
)

// A Protocol says how a listener's connections are secured.
type Protocol struct{ TLS, SASL bool }

// The protocols other than plaintext, which is the zero Protocol.
var (
	SSL           = Protocol{TLS: true}
	SASLPlaintext = Protocol{SASL: true}
	SASLSSL       = Protocol{TLS: true, SASL: true}
)

var protocols = map[string]Protocol{"plaintext": {}, "ssl": SSL, "sasl_plaintext": SASLPlaintext, "sasl_ssl": SASLSSL}

// A Listener is a bound port, with the address that others are told for it.
type Listener struct {
	net.Listener
	Protocol   Protocol
	Advertised string
}

// Listen binds an address. Others are told advertise, or the address itself if advertise is empty. The names of the two flags
// are only used in errors.
func Listen(address, advertise, addressFlag, advertiseFlag string) (Listener, error) {
	protocol, address, err := cutProtocol(address)
	if err != nil {
		return Listener{}, fmt.Errorf("%s: %w", addressFlag, err)
	}
	l, err := net.Listen("tcp", address)
	if err != nil {
		return Listener{}, fmt.Errorf("%s: %w", addressFlag, err)
	}
	advertised, err := advertisedAddress(cmp.Or(advertise, address), l.Addr().(*net.TCPAddr).Port)
	if err != nil {
		return Listener{}, errors.Join(fmt.Errorf("%s: %w", advertiseFlag, err), l.Close())
	}
	return Listener{l, protocol, advertised}, nil
}

// OnLoopback reports whether only this machine can reach the listener.
func (l Listener) OnLoopback() bool { return l.Addr().(*net.TCPAddr).IP.IsLoopback() }

func cutProtocol(s string) (_ Protocol, address string, _ error) {
	scheme, address, found := strings.Cut(strings.TrimSpace(s), "://")
	if !found {
		return Protocol{}, scheme, nil
	}
	p, known := protocols[strings.ToLower(scheme)]
	if !known {
		return p, "", fmt.Errorf("%q: the protocol must be plaintext, ssl, sasl_plaintext or sasl_ssl", s)
	}
	return p, address, nil
}

// advertisedAddress turns an address into one that a client can dial. It replaces a port of 0 with the bound port, and a host
// that means every interface with the machine's name.
func advertisedAddress(s string, boundPort int) (string, error) {
	_, address, err := cutProtocol(s)
	if err != nil {
		return "", err
	}
	host, port, err := api.SplitAddress(address)
	if err != nil {
		return "", err
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		if host, err = os.Hostname(); err != nil {
			return "", err
		}
	}
	return net.JoinHostPort(host, strconv.Itoa(cmp.Or(int(port), boundPort))), nil
}
