//go:build compat

package compat

import (
	"crypto/x509/pkix"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/silt/silt/internal/testkit/authtest"
	"github.com/silt/silt/internal/testkit/silttest"
)

const (
	adminPassword = "correct horse, battery=staple"
	// tokenUser is a superuser, like admin and the owner of the client certificate.
	tokenUser = "robot"
)

// A way is one way of logging in.
type way struct{ protocol, mechanism string }

func (w way) String() string { return strings.TrimSpace(w.protocol + " " + w.mechanism) }

var (
	byPlain       = way{"SASL_SSL", "PLAIN"}
	bySCRAM256    = way{"SASL_PLAINTEXT", "SCRAM-SHA-256"}
	bySCRAM512    = way{"SASL_SSL", "SCRAM-SHA-512"}
	byToken       = way{"SASL_SSL", "OAUTHBEARER"}
	byCertificate = way{protocol: "SSL"}

	allWays = []way{byPlain, bySCRAM256, bySCRAM512, byToken, byCertificate}
)

// A secured is a gateway that has ACLs on, and a listener for each protocol.
type secured struct {
	*cluster
	gateway *silttest.Gateway
	addr    map[string]string // By protocol.
	ca, own *authtest.Certificate
	issuer  *authtest.Issuer
	asAdmin *kgo.Client
}

func (c *cluster) startSecured(args ...string) *secured {
	c.t.Helper()
	s := &secured{cluster: c, ca: authtest.NewAuthority(c.t), issuer: authtest.StartIssuer(c.t), addr: map[string]string{}}
	s.own = s.ca.Issue(pkix.Name{CommonName: "client"})
	server := s.ca.Issue(pkix.Name{CommonName: "gateway"})
	args = append(args, "--acls", "--admin-password", adminPassword, "--superusers", tokenUser+";CN=client",
		"--tls-cert", server.File, "--tls-key", server.KeyFile, "--tls-client-ca", s.ca.File)
	protocols := []string{"SASL_PLAINTEXT", "SASL_SSL", "SSL"}
	for _, protocol := range protocols {
		args = append(args, "--listen", protocol+"://127.0.0.1:0")
	}
	c.config.Args = slices.Concat(args, s.issuer.Flags())
	s.gateway = c.start()
	for i, addr := range strings.Split(s.gateway.Addr(), ",") {
		s.addr[protocols[i]] = addr
	}
	s.asAdmin = s.franz("SASL_PLAINTEXT", kgo.SASL(plain.Auth{User: "admin", Pass: adminPassword}.AsMechanism()))
	s.createTopics(s.asAdmin, 1, "logins")
	return s
}

func (s *secured) franz(protocol string, options ...kgo.Opt) *kgo.Client {
	s.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.addr[protocol]))...)
	must(s.t, err)
	s.t.Cleanup(client.Close)
	return client
}

func (s *secured) readFile(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(name)
	must(s.t, err)
	return string(text)
}

func (s *secured) writeFile(text string) string {
	s.t.Helper()
	name := filepath.Join(s.t.TempDir(), "file")
	must(s.t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

func (s *secured) javaSettings(w way, password string) []string {
	settings := []string{"security.protocol=" + w.protocol, "ssl.truststore.type=PEM", "ssl.truststore.location=" + s.ca.File}
	const jaas = "sasl.jaas.config=org.apache.kafka.common.security."
	module := "scram.ScramLoginModule"
	switch w {
	case byCertificate:
		return append(settings, "ssl.keystore.type=PEM", "ssl.keystore.location="+s.writeFile(s.readFile(s.own.KeyFile)+s.readFile(s.own.File)))
	case byToken:
		return append(settings, "sasl.mechanism=OAUTHBEARER", jaas+"oauthbearer.OAuthBearerLoginModule required;",
			"sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
			"sasl.oauthbearer.token.endpoint.url="+s.issuer.URL+"/token",
			"sasl.oauthbearer.client.credentials.client.id="+tokenUser, "sasl.oauthbearer.client.credentials.client.secret=any")
	case byPlain:
		module = "plain.PlainLoginModule"
	}
	return append(settings, "sasl.mechanism="+w.mechanism, fmt.Sprintf("%s%s required username=admin password=%q;", jaas, module, password))
}

func (s *secured) librdkafkaSettings(w way) []string {
	settings := []string{"security.protocol=" + w.protocol, "ssl.ca.location=" + s.ca.File}
	switch w {
	case byCertificate:
		return append(settings, "ssl.certificate.location="+s.own.File, "ssl.key.location="+s.own.KeyFile)
	case byToken:
		return append(settings, "sasl.mechanism=OAUTHBEARER", "sasl.oauthbearer.method=oidc", "sasl.oauthbearer.client.id="+tokenUser,
			"sasl.oauthbearer.client.secret=any", "sasl.oauthbearer.token.endpoint.url="+s.issuer.URL+"/token")
	}
	return append(settings, "sasl.mechanism="+w.mechanism, "sasl.username=admin", "sasl.password="+adminPassword)
}

func (s *secured) kafkaPythonSettings(w way) []string {
	settings := []string{"security_protocol=" + w.protocol, "ssl_cafile=" + s.ca.File}
	switch w {
	case byCertificate:
		return append(settings, "ssl_certfile="+s.own.File, "ssl_keyfile="+s.own.KeyFile)
	case byToken:
		return append(settings, "sasl_mechanism=OAUTHBEARER", "token="+s.issuer.Token(tokenUser, nil))
	}
	return append(settings, "sasl_mechanism="+w.mechanism, "sasl_plain_username=admin", "sasl_plain_password="+adminPassword)
}

func kcatFlags(settings []string, args ...string) []string {
	for _, setting := range settings {
		args = append(args, "-X", setting)
	}
	return args
}

// wantStored reads the topic with kcat, over TLS.
func (s *secured) wantStored(lines string) {
	s.t.Helper()
	got, _ := s.run(s.kcat(s.addr[bySCRAM512.protocol], kcatFlags(s.librdkafkaSettings(bySCRAM512), "-C", "-e", "-t", "logins")...), "")
	wantSame(s.t, got, lines)
}

// wantEachToWrite has a client write a record after each way of logging in.
func (s *secured) wantEachToWrite(ways []way, write func(w way, value string)) {
	s.t.Helper()
	var lines string
	for _, w := range ways {
		write(w, w.String())
		lines += w.String() + "\n"
	}
	s.wantStored(lines)
}
