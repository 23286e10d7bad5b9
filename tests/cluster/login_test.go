package cluster

import (
	"bytes"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEachPasswordMechanismLogsInAfterEitherHandshake(t *testing.T) {
	c := newCluster(t)
	first, g := c.startWithLogins("--acls"), c.start(saslListener)
	const user, password = "a=b,c d", "p=,ss word"
	first.setPassword(user, password, kadm.ScramSha256, kadm.ScramSha512)

	for _, m := range passwordLogins(user, password) {
		want(t, m.Name(), principalOf(t, g.loggedIn(m).conn), "User:"+user)
		bare := g.connect()
		must(t, bare.loginBare(m))
		want(t, m.Name(), principalOf(t, bare.conn), "User:"+user)
	}
	for _, m := range append(passwordLogins(user, adminPassword), passwordLogins("nobody", password)...) {
		g.wantRefused(m)
		bare := g.connect()
		if bare.loginBare(m) == nil {
			t.Fatalf("%s let a wrong password in", m.Name())
		}
		must(t, bare.conn.ExpectClose())
	}
	want(t, "refusals counted", g.metric(`silt_logins_total{result="refused"}`), 12)
}

func TestAUserWithOneSCRAMMechanismCanUseItAndPlain(t *testing.T) {
	g := newCluster(t).startWithLogins()
	g.setPassword("alice", "secret", kadm.ScramSha512)
	logins := passwordLogins("alice", "secret")
	g.loggedIn(logins[0])
	g.wantRefused(logins[1])
	g.loggedIn(logins[2])
}

func TestNothingButApiVersionsIsServedBeforeALogin(t *testing.T) {
	g := newCluster(t).startWithLogins()
	offered := ask(g.connect(), &kmsg.ApiVersionsRequest{}).ApiKeys
	if len(offered) < 40 {
		t.Fatalf("only %d APIs are offered", len(offered))
	}
	for _, api := range offered {
		if key := kmsg.Key(api.ApiKey); key != kmsg.ApiVersions && key != kmsg.SASLHandshake {
			g.connect().wantShutOut(key.Request())
		}
	}
	want(t, "connections dropped", g.metric(`silt_connections_dropped_total{reason="not-logged-in"}`), len(offered)-2)

	halfway := g.connect()
	halfway.handshake(1, "SCRAM-SHA-256")
	wantCode(t, ask(halfway, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("n,,n=admin,r=nonce")}).ErrorCode, noError)
	halfway.wantShutOut(&kmsg.MetadataRequest{})
}

func TestAnUnknownMechanismIsToldTheOthersAndAMalformedMessageIsRefused(t *testing.T) {
	g := newCluster(t).startWithLogins("--listen", "127.0.0.1:0")
	for _, mechanism := range []string{"GSSAPI", "OAUTHBEARER", "plain", ""} {
		client := connect(t, g.listener(0))
		resp := client.handshake(1, mechanism)
		wantCode(t, resp.ErrorCode, kerr.UnsupportedSaslMechanism)
		want(t, "mechanisms", resp.SupportedMechanisms, []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"})
		must(t, client.conn.ExpectClose())
	}
	wantCode(t, connect(t, g.listener(1)).handshake(1, "PLAIN").ErrorCode, kerr.IllegalSaslState)

	for mechanism, conversations := range map[string][][]string{
		"PLAIN":         {{""}, {"\x00admin\x00"}, {"alice\x00admin\x00" + adminPassword}},
		"SCRAM-SHA-256": {{""}, {"n,a=alice,n=admin,r=x"}, {"p=tls-unique,,n=admin,r=x"}, {"n,,n=admin,r=x", "c=biws,r=x,p=AAAA"}},
	} {
		for _, messages := range conversations {
			client := connect(t, g.listener(0))
			code := client.handshake(1, mechanism).ErrorCode
			for _, message := range messages {
				wantCode(t, code, noError)
				code = ask(client, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(message)}).ErrorCode
			}
			wantCode(t, code, kerr.SaslAuthenticationFailed)
			must(t, client.conn.ExpectClose())
		}
	}
}

// breaks counts a client's connections that ended or failed.
type breaks struct{ atomic.Int32 }

func (b *breaks) OnBrokerDisconnect(kgo.BrokerMetadata, net.Conn) { b.Add(1) }

func TestABusyClientLogsInAgainOnTheSameConnections(t *testing.T) {
	g := newCluster(t).startWithLogins("--session-lifetime", "5s")
	p := g.loggedIn(asAdmin).createTopic("orders", 1)
	var broken breaks
	client := franzClient(t, g.Addr(), kgo.SASL(passwordLogins("admin", adminPassword)[2]), kgo.WithHooks(&broken),
		kgo.DefaultProduceTopic(p.topic), kgo.ConsumeTopics(p.topic), kgo.ProducerLinger(0), kgo.FetchMaxWait(100*time.Millisecond))

	var produced, consumed int
	burst := func() {
		var acks sync.WaitGroup
		for range 20 {
			acks.Add(1)
			client.Produce(t.Context(), kgo.StringRecord(strconv.Itoa(produced)), func(_ *kgo.Record, err error) {
				defer acks.Done()
				if err != nil {
					t.Error(err)
				}
			})
			produced++
			time.Sleep(time.Millisecond) // So that several requests are in flight.
		}
		acks.Wait()
		eventually(t, "the records", func() bool {
			fetches := client.PollFetches(nil) //nolint:staticcheck // A nil context is how franz-go is told not to wait.
			must(t, fetches.Err())
			for r := range fetches.RecordsAll() {
				want(t, "the next record", string(r.Value), strconv.Itoa(consumed))
				consumed++
			}
			return consumed == produced
		})
	}
	throughout(12*time.Second, burst)
	want(t, "connections that broke", broken.Load(), 0)
}

func TestASessionEndsUnlessItsUserLogsInAgainTheSameWay(t *testing.T) {
	const lifetime = 4 * time.Second
	g := newCluster(t).startWithLogins("--session-lifetime", lifetime.String())
	g.setPassword("alice", "secret", kadm.ScramSha256)
	g.loggedIn(asPlain("alice", "secret")).wantRefused(asAdmin)
	g.loggedIn(asAdmin).wantRefused(passwordLogins("admin", adminPassword)[1])
	g.loggedIn(asAdmin).wantRefused(asPlain("admin", "wrong"))

	idle, late := g.connect(), g.loggedIn(asAdmin)
	granted, err := idle.loginFor(asAdmin)
	must(t, err)
	if granted <= 0 || granted > lifetime.Milliseconds() {
		t.Fatalf("the session lasts %d ms", granted)
	}
	time.Sleep(lifetime)
	idle.wantShutOut(&kmsg.MetadataRequest{})
	must(t, late.login(asAdmin))
	late.brokers()
}

func TestLoginsGoOnWhilePostgresIsAway(t *testing.T) {
	c := newCluster(t)
	proxy := c.proxyPostgres()
	g := c.startWithLogins()
	for _, fault := range faults {
		fault(proxy)
		for _, m := range passwordLogins("admin", adminPassword) {
			g.loggedIn(m)
		}
		g.wantRefused(asPlain("admin", "wrong"))
		proxy.Heal()
	}
}

func writeTemp(t *testing.T, contents ...[]byte) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "a file")
	must(t, os.WriteFile(file, bytes.Join(contents, nil), 0o600))
	return file
}

func TestTheAdminPasswordIsTakenAsPeopleWriteIt(t *testing.T) {
	c := newCluster(t)
	file := func(text string) string { return "--admin-password-file=" + writeTemp(t, []byte(text)) }
	for flag, password := range map[string]string{
		file("echoed\n"):              "echoed",
		file("\ufeffnötepad\r\n\r\n"): "nötepad",
		file("two words\n \n"):        "two words",
		"--admin-password=-a,b;c$":    "-a,b;c$",
		"--admin-password=from\r\n":   "from",
	} {
		c.env = []string{"SILT_ADMIN_PASSWORD=", "SILT_ADMIN_PASSWORD_FILE="} // A template can leave them empty like this.
		g := c.start(saslListener, flag)
		g.loggedIn(asPlain("admin", password))
		must(t, g.Stop())
	}
	for _, text := range []string{"", " \n", "admin\n" + secret + "\n", "\xff\xfep\x00w\x00", secret + "\xe9"} {
		c.wantRefusal(flags(file(text)), "--admin-password-file", "one line of UTF-8")
	}
	c.wantRefusal(flags(file(secret+" \n")), "--admin-password-file", "ends with a space")
	c.wantRefusal(flags("--admin-password-file", "absent"), "--admin-password-file", "no such file")
	c.wantRefusal(flags(file(secret), "--admin-password", secret), "not both")
}

func TestTheAdminPasswordStaysUntilAnotherIsGiven(t *testing.T) {
	c := newCluster(t)
	first := c.startWithLogins()
	c.start(saslListener).loggedIn(asAdmin)
	c.start(saslListener, "--admin-password", "changed")
	eventually(t, "the new password", func() bool { return first.connect().login(asPlain("admin", "changed")) == nil })
	first.wantRefused(asAdmin)
}

func TestLoginFlagsThatCannotWorkStopStartUp(t *testing.T) {
	c := newCluster(t)
	c.wantRefusal(flags("--acls"), "--admin-password or --superusers")
	c.wantRefusal(flags("--superusers", "User:*"), "wildcard")
	c.wantRefusal(flags("--superusers", "alice,bob"), "semicolons")
	c.wantRefusal(flags("--superusers", "User:CN=alice,User:CN=bob"), "semicolons")
	c.wantRefusal(flags("--session-lifetime", "5ms"), "at least 1s")
	c.wantRefusal(flags("--listen", "sasl://127.0.0.1:0"), "sasl_plaintext")
	c.wantRefusal(flags("--oauth-issuer", "http://127.0.0.1:1", "--oauth-audience", "silt"), "would protect nothing")
	c.wantRefusal(flags(saslListener, "--oauth-issuer", "http://127.0.0.1:1"), "needs --oauth-audience")
	c.wantRefusal(flags(saslListener, "--oauth-audience", "silt"), "needs --oauth-issuer")
	c.wantRefusal(flags(saslListener, "--oauth-issuer", "http://issuer.test", "--oauth-audience", "silt"), "https://")
	c.start().connect().createTopic("orders", 1) // None of the refused starts has turned ACLs on.
}

func TestACLsAreTurnedOffOnlyInPostgres(t *testing.T) {
	c := newCluster(t)
	must(t, c.startWithLogins("--acls").Stop())
	g := c.start()
	client := g.connect()
	want(t, "the principal", principalOf(t, client.conn), "User:ANONYMOUS")

	_, err := c.connectPostgres().Exec(t.Context(), "UPDATE security SET enforced = false, guarded = false")
	must(t, err)
	eventually(t, "ACLs to be off", func() bool { return ask(client, &kmsg.DescribeUserSCRAMCredentialsRequest{}).ErrorCode == 0 })
	g.wantStatus("/debug/pprof/", 200)
}
