package cluster

import (
	"crypto/tls"
	byteorder "encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/authtest"
	"github.com/silt/silt/internal/testkit/wire"
)

func (c *client) awaitShutOut() {
	c.t.Helper()
	eventually(c.t, "the gateway to hang up", func() bool {
		_, err := c.conn.Do(&kmsg.ApiVersionsRequest{})
		return err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
	})
}

func TestANewPasswordClosesTheConnectionsOfTheOldOnEveryGateway(t *testing.T) {
	c := newCluster(t)
	a, b := c.startWithLogins(), c.start(saslListener)
	a.setPassword("alice", "leaked", kadm.ScramSha256, kadm.ScramSha512)
	a.setPassword("bob", "his", kadm.ScramSha256)
	var here, there []*client
	for _, m := range passwordLogins("alice", "leaked") {
		here, there = append(here, a.loggedIn(m)), append(there, b.loggedIn(m))
	}
	bystander, renewing := a.loggedIn(asPlain("bob", "his")), a.loggedIn(asPlain("alice", "leaked"))

	a.setPassword("alice", "new", kadm.ScramSha256, kadm.ScramSha512)
	for i := range here {
		here[i].wantShutOut(&kmsg.MetadataRequest{})
		there[i].awaitShutOut()
	}
	bystander.brokers()
	must(t, renewing.login(asPlain("alice", "new")))
	renewing.brokers()
}

func TestADeletedUserIsDisconnectedEvenIfItIsCreatedAgain(t *testing.T) {
	c := newCluster(t)
	a, b := c.startWithLogins(), c.start(saslListener)
	a.setPassword("alice", "hers", kadm.ScramSha256)
	alice := asPlain("alice", "hers")
	here, there, idle := a.loggedIn(alice), b.loggedIn(alice), a.loggedIn(alice)

	a.alterUsers([]kadm.DeleteSCRAM{{User: "alice", Mechanism: kadm.ScramSha256}})
	here.wantShutOut(&kmsg.MetadataRequest{})
	there.awaitShutOut()
	b.wantRefused(alice)
	a.setPassword("alice", "hers", kadm.ScramSha256)
	idle.wantShutOut(&kmsg.MetadataRequest{})
}

// openTLS returns a function that reports whether one and the same connection is still served.
func openTLS(t *testing.T, addr string, config *tls.Config) (served func() bool) {
	t.Helper()
	socket, err := net.DialTimeout("tcp", addr, waitTimeout)
	must(t, err)
	conn := tls.Client(socket, config)
	t.Cleanup(func() { _ = conn.Close() })
	return func() bool {
		_ = conn.SetDeadline(time.Now().Add(waitTimeout))
		_, err := conn.Write(wire.Frame(&kmsg.ApiVersionsRequest{}, 1, ""))
		size := make([]byte, 4)
		if err == nil {
			_, err = io.ReadFull(conn, size)
		}
		if err == nil {
			_, err = io.CopyN(io.Discard, conn, int64(byteorder.BigEndian.Uint32(size)))
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal(err)
		}
		return err == nil
	}
}

func TestAConnectionEndsWithItsCertificateOrItsAuthority(t *testing.T) {
	c, ca, other := newCluster(t), authtest.NewAuthority(t), authtest.NewAuthority(t)
	trusted := writeTemp(t, readWhole(t, ca.File), readWhole(t, other.File))
	g := c.start(serving(ca.Issue(named("gateway")), sslListener, "--tls-client-ca", trusted, "--superusers=CN=ops")...)
	lasting := openTLS(t, g.Addr(), ca.Client(ca.Issue(named("alice"))))
	disowned := openTLS(t, g.Addr(), ca.Client(other.Issue(named("bob"))))
	var expiring func() bool
	eventually(t, "a connection before its certificate expires", func() bool {
		expiring = openTLS(t, g.Addr(), ca.Client(ca.IssueFor(named("carol"), 2*time.Second)))
		return expiring()
	})
	eventually(t, "the expiry to close its connection", func() bool {
		want(t, "the others are served", lasting() && disowned(), true)
		return !expiring()
	})

	must(t, os.Rename(writeTemp(t, readWhole(t, ca.File)), trusted))
	eventually(t, "the authority's removal to close its connection", func() bool { return !disowned() })
	want(t, "a client of the remaining authority is served", lasting(), true)
}

func TestARestartDoesNotRestoreAnAdminPassword(t *testing.T) {
	c := newCluster(t)
	first := c.startWithLogins()
	first.setPassword("admin", "changed by a client", kadm.ScramSha512)
	g := c.startWithLogins()
	for _, m := range passwordLogins("admin", adminPassword) { // The flag had set both mechanisms, and the client changed only one.
		g.wantRefused(m)
	}
	g.loggedIn(asPlain("admin", "changed by a client"))
	wantText(t, g.Log(), "--admin-password was applied before")

	c.start(saslListener, "--admin-password", "reset by the flag")
	g = c.startWithLogins() // As a gateway whose file has not been updated.
	g.wantRefused(asAdmin)
	g.wantRefused(asPlain("admin", "changed by a client"))
	open := g.loggedIn(asPlain("admin", "reset by the flag"))

	same := c.start(saslListener, "--admin-password", "reset by the flag")
	want(t, "a warning for the password in use", strings.Contains(same.Log(), "applied before"), false)
	g.loggedIn(asPlain("admin", "reset by the flag")) // This makes the gateway read the users again.
	open.brokers()
}

func TestWrongConsolePasswordsAreCountedLoggedAndDelayed(t *testing.T) {
	c := newCluster(t)
	g := c.startWithLogins()
	g.setPassword("alice", "hers", kadm.ScramSha256)
	for _, process := range []interface {
		Log() string
		HTTP() string
	}{g, c.startCompactor()} {
		getAs(t, nil, process.HTTP(), "/debug/pprof/") // A browser first asks without a password, which is no failure.
		for _, user := range []*url.Userinfo{url.UserPassword("admin", secret), url.UserPassword(secret, "admin"), url.UserPassword("alice", "hers")} {
			began := time.Now()
			status, _ := getAs(t, user, process.HTTP(), "/debug/pprof/")
			want(t, "the status", status, http.StatusUnauthorized)
			want(t, "the answer is delayed", time.Since(began) >= 100*time.Millisecond, true)
		}
		_, metrics := getAs(t, nil, process.HTTP(), "/metrics")
		wantText(t, metrics, "\n"+`silt_logins_total{result="refused"} 3`+"\n")
		eventually(t, "the log", func() bool { return strings.Contains(process.Log(), `wrong password for \"admin\"`) })
		wantNoSecret(t, process.Log(), secret)
	}
}
