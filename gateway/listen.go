package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
)

// A protocol is how a listener's connections are secured.
type protocol struct{ tls, sasl bool }

var (
	ssl           = protocol{tls: true}
	saslPlaintext = protocol{sasl: true}
	saslSSL       = protocol{tls: true, sasl: true}
	protocols     = map[string]protocol{"plaintext": {}, "ssl": ssl, "sasl_plaintext": saslPlaintext, "sasl_ssl": saslSSL}
)

// A listener is a bound port and the address under which others are told of it.
type listener struct {
	net.Listener
	protocol   protocol
	advertised string
}

// listen binds an address. If advertise is empty, that is also what others are told. The flags are for errors.
func listen(address, advertise, addressFlag, advertiseFlag string) (listener, error) {
	protocol, address, err := cutProtocol(address)
	if err != nil {
		return listener{}, fmt.Errorf("%s: %w", addressFlag, err)
	}
	l, err := net.Listen("tcp", address)
	if err != nil {
		return listener{}, fmt.Errorf("%s: %w", addressFlag, err)
	}
	advertised, err := advertisedAddress(cmp.Or(advertise, address), l.Addr().(*net.TCPAddr).Port)
	if err != nil {
		return listener{}, errors.Join(fmt.Errorf("%s: %w", advertiseFlag, err), l.Close())
	}
	return listener{l, protocol, advertised}, nil
}

func (l listener) onLoopback() bool { return l.Addr().(*net.TCPAddr).IP.IsLoopback() }

func cutProtocol(s string) (_ protocol, address string, _ error) {
	scheme, address, found := strings.Cut(strings.TrimSpace(s), "://")
	if !found {
		return protocol{}, scheme, nil
	}
	p, known := protocols[strings.ToLower(scheme)]
	if !known {
		return p, "", fmt.Errorf("%q: the protocol must be plaintext, ssl, sasl_plaintext or sasl_ssl", s)
	}
	return p, address, nil
}

// advertisedAddress fills in what a client could not dial: a port of 0, and a host that means every interface.
func advertisedAddress(s string, boundPort int) (string, error) {
	_, address, err := cutProtocol(s)
	if err != nil {
		return "", err
	}
	host, port, err := splitAddress(address)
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

func splitAddress(address string) (host string, port int32, err error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, err
	}
	n, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("address %s: the port is not a number up to 65535", address)
	}
	return host, int32(n), nil
}
