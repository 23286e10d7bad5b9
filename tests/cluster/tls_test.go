package cluster

import (
	"crypto/tls"
	"crypto/x509/pkix"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/authtest"
	"github.com/silt/silt/internal/testkit/wire"
)

const sslListener = "--listen=ssl://127.0.0.1:0"

func named(name string) pkix.Name { return pkix.Name{CommonName: name} }

func serving(own *authtest.Certificate, more ...string) []string {
	return append(flags("--tls-cert", own.File, "--tls-key", own.KeyFile), more...)
}

func readWhole(t *testing.T, file string) []byte {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	return text
}

// greet returns the name in the server's certificate. It first waits for the answer to a request,
// because under TLS 1.3 a client learns only then that it was refused.
func greet(addr string, config *tls.Config) (string, error) {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: waitTimeout}, "tcp", addr, config)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(waitTimeout))
	if _, err = conn.Write(wire.Frame(&kmsg.ApiVersionsRequest{}, 1, "")); err == nil {
		_, err = io.ReadFull(conn, make([]byte, 8))
	}
	return conn.ConnectionState().PeerCertificates[0].Subject.CommonName, err
}

func TestEachKindOfListenerServesRecordsAndNamesItsOwnKind(t *testing.T) {
	c, ca := newCluster(t), authtest.NewAuthority(t)
	args := serving(ca.Issue(named("gateway")), "--listen", "SASL_SSL://127.0.0.1:0, ssl://127.0.0.1:0, 127.0.0.1:0")
	a, b := c.startWithLogins(args...), c.startWithLogins(args...)
	p := a.loggedIn(asAdmin).createTopic("orders", 1)
	login, encryption := kgo.SASL(asAdmin), kgo.DialTLSConfig(ca.Client(nil))

	for nth, options := range [][]kgo.Opt{{login}, {login, encryption}, {encryption}, {}} {
		from := map[string]map[int32]kgo.Offset{p.topic: {0: kgo.NewOffset().At(int64(nth))}}
		client := franzClient(t, b.listener(nth), append(options, kgo.ConsumePartitions(from), kgo.ProducerBatchCompression(kgo.NoCompression()))...)
		metadata, err := kadm.NewClient(client).BrokerMetadata(t.Context())
		must(t, err)
		for i, g := range []gateway{a, b} {
			broker := metadata.Brokers[i]
			want(t, "an address", net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port))), g.listener(nth))
		}
		large := strings.Repeat(strconv.Itoa(nth), 500_000)
		must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: p.topic, Value: []byte(large)}).FirstErr())
		fetches := client.PollFetches(t.Context())
		must(t, fetches.Err())
		want(t, "the record", string(fetches.Records()[0].Value), large)
	}

	if _, err := greet(a.listener(3), ca.Client(nil)); err == nil {
		t.Fatal("a plaintext listener spoke TLS")
	}
	eventually(t, "the log to name the mistake", func() bool { return strings.Contains(a.Log(), "the client speaks TLS") })
	old := ca.Client(nil)
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	if _, err := greet(a.listener(2), old); err == nil {
		t.Fatal("TLS 1.1 was accepted")
	}
}

func TestARenewalOverTLSIsAnsweredApartFromWhatCameBefore(t *testing.T) {
	c, ca := newCluster(t), authtest.NewAuthority(t)
	g := c.startWithLogins(serving(ca.Issue(named("gateway")), "--listen=sasl_ssl://127.0.0.1:0")...)
	broker := franzClient(t, g.listener(1), kgo.SASL(asAdmin), kgo.DialTLSConfig(ca.Client(nil))).SeedBrokers()[0]
	_, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), broker)
	must(t, err)

	began := time.Now()
	for _, req := range []kmsg.Request{kmsg.NewPtrMetadataRequest(), &kmsg.SASLHandshakeRequest{Mechanism: asAdmin.Name()}} {
		_, err := broker.Request(t.Context(), req)
		must(t, err)
	}
	if gap := time.Since(began); gap < 100*time.Millisecond {
		t.Errorf("both were answered within %v", gap)
	}
}

func TestAClientsCertificateIsItsPrincipal(t *testing.T) {
	c, ca := newCluster(t), authtest.NewAuthority(t)
	g := c.start(serving(ca.Issue(named("gateway")), sslListener, "--listen=sasl_ssl://127.0.0.1:0", "--tls-client-ca", ca.File,
		"--acls", "--admin-password", adminPassword, "--superusers", `User:ops; User:CN=Doe\, Jane,O=Acme`)...)
	as := func(subject pkix.Name) *kgo.Client {
		return franzClient(t, g.listener(0), kgo.DialTLSConfig(ca.Client(ca.Issue(subject))))
	}

	want(t, "the principal", principalOf(t, as(named("admin"))), "User:CN=admin")
	want(t, "the principal", principalOf(t, as(pkix.Name{CommonName: "a=b #1", Organization: []string{"Acme, Inc."}, Country: []string{"SE"}})),
		`User:CN=a\=b \#1,O=Acme\, Inc.,C=SE`)
	_, err := kadm.NewClient(as(pkix.Name{CommonName: "Doe, Jane", Organization: []string{"Acme"}})).CreateTopic(t.Context(), 1, -1, nil, "orders")
	must(t, err)

	for name, own := range map[string]*authtest.Certificate{"no": nil, "a stranger's": authtest.NewAuthority(t).Issue(named("ops"))} {
		if _, err := greet(g.listener(0), ca.Client(own)); err == nil {
			t.Errorf("a client with %s certificate was served", name)
		}
	}
	must(t, franzClient(t, g.listener(1), kgo.DialTLSConfig(ca.Client(nil)), kgo.SASL(asAdmin)).Ping(t.Context()))
}

func TestTLSFilesAreReloadedAndBrokenOnesLeaveTheLastInUse(t *testing.T) {
	c, ca, next := newCluster(t), authtest.NewAuthority(t), authtest.NewAuthority(t)
	own, renewed, trusted := ca.Issue(named("old")), ca.Issue(named("new")), writeTemp(t, readWhole(t, ca.File))
	g := c.start(serving(own, sslListener, "--tls-client-ca", trusted, "--superusers=CN=ops")...)
	client, newcomer := ca.Client(ca.Issue(named("alice"))), ca.Client(next.Issue(named("bob")))
	client.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	shown := func() string {
		name, err := greet(g.Addr(), client)
		must(t, err)
		return name
	}
	replace := func(file string, contents []byte) { must(t, os.Rename(writeTemp(t, contents), file)) }

	for broken, contents := range [][]byte{[]byte("half a file"), readWhole(t, renewed.File)} { // The second is a certificate whose key is missing.
		good := readWhole(t, own.File)
		replace(own.File, contents)
		eventually(t, "a warning", func() bool {
			want(t, "the certificate", shown(), "old")
			return strings.Count(g.Log(), "cannot reload") > broken
		})
		if broken == 0 {
			replace(own.File, good)
			throughout(2*time.Second, func() { shown() })
		}
	}
	replace(own.KeyFile, readWhole(t, renewed.KeyFile))
	eventually(t, "the new certificate", func() bool { return shown() == "new" })

	// As Notepad saves it.
	replace(trusted, []byte("\ufeff"+strings.ReplaceAll(string(readWhole(t, next.File)), "\n", "\r\n")))
	eventually(t, "the new authority", func() bool {
		_, err := greet(g.Addr(), newcomer)
		return err == nil
	})
	if _, err := greet(g.Addr(), client); err == nil {
		t.Fatal("a client of the old authority was served")
	}
}

func TestTLSFlagsThatCannotWorkStopStartUp(t *testing.T) {
	c, ca := newCluster(t), authtest.NewAuthority(t)
	own := ca.Issue(named("gateway"))
	withKey := func(key string) []string { return flags(sslListener, "--tls-cert", own.File, "--tls-key="+key) }
	c.wantRefusal(flags(sslListener), "needs --tls-cert")
	c.wantRefusal(serving(own), "would protect nothing")
	c.wantRefusal(serving(own, "--listen=sasl_ssl://127.0.0.1:0", "--tls-client-ca", ca.File), "needs an ssl:// listener")
	c.wantRefusal(serving(own, sslListener, "--tls-client-ca", ca.KeyFile), "no PEM certificate")
	c.wantRefusal(withKey(ca.KeyFile), "does not match")
	c.wantRefusal(withKey("absent"), "--tls-key", "no such file")
	c.wantRefusal(withKey(writeTemp(t, []byte("-----BEGIN ENCRYPTED PRIVATE KEY-----\n"))), "passphrase")
	c.wantRefusal(withKey("-----BEGIN PRIVATE KEY-----\n"+secret), "name of a file")
}
