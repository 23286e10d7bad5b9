package cluster

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/authtest"
)

func wantDenial(t *testing.T, err error, denial *kerr.Error) {
	t.Helper()
	if !errors.Is(err, denial) {
		t.Fatalf("got %v, want %s", err, denial.Message)
	}
}

func TestACLsBindWhoeverLogsInOrShowsACertificateWithoutTheFlag(t *testing.T) {
	c, ca, issuer := newCluster(t), authtest.NewAuthority(t), authtest.StartIssuer(t)
	args := serving(ca.Issue(named("gateway")), sslListener, "--listen=127.0.0.1:0", "--tls-client-ca", ca.File)
	g := c.startWithLogins(append(args, issuer.Flags()...)...)
	g.setPassword("alice", "hers", kadm.ScramSha256)
	p := g.loggedIn(asAdmin).createTopic("orders", 1)
	admin := kadm.NewClient(franzClient(t, g.listener(0), kgo.SASL(asAdmin)))

	for principal, client := range map[string]*kgo.Client{
		"User:alice":    franzClient(t, g.listener(0), kgo.SASL(asPlain("alice", "hers"))),
		"User:bob":      franzClient(t, g.listener(0), kgo.SASL(asBearer(issuer.Token("bob", nil)))),
		"User:CN=carol": franzClient(t, g.listener(1), kgo.DialTLSConfig(ca.Client(ca.Issue(named("carol"))))),
	} {
		user := kadm.NewClient(client)
		_, err := user.DeleteTopic(t.Context(), p.topic)
		wantDenial(t, err, kerr.TopicAuthorizationFailed)
		altered, err := user.AlterUserSCRAMs(t.Context(), nil,
			[]kadm.UpsertSCRAM{{User: "admin", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "taken"}})
		wantDenial(t, errors.Join(err, altered.Error()), kerr.ClusterAuthorizationFailed)

		created, err := admin.CreateACLs(t.Context(), kadm.NewACLs().Allow(principal).AllowHosts().Topics(p.topic).
			ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpWrite))
		must(t, err)
		must(t, created[0].Err)
		must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: p.topic, Value: []byte("allowed")}).FirstErr())
	}
	want(t, "the records that an anonymous client finds", connect(t, g.listener(2)).head(p), 3)
}

func TestNobodyLogsInUnderTheNameOfAnonymousClients(t *testing.T) {
	issuer := authtest.StartIssuer(t)
	g := newCluster(t).startWithLogins(issuer.Flags()...)
	g.setPassword("ANONYMOUS", "secret", kadm.ScramSha256)
	g.wantRefused(asPlain("ANONYMOUS", "secret"))
	g.wantRefused(asBearer(issuer.Token("ANONYMOUS", nil)))
}

func TestLoginsWithoutASuperuserStopStartUp(t *testing.T) {
	c, ca, issuer := newCluster(t), authtest.NewAuthority(t), authtest.StartIssuer(t)
	certificates := func(more ...string) []string {
		return append(serving(ca.Issue(named("gateway")), sslListener, "--tls-client-ca", ca.File), more...)
	}
	c.wantRefusal(flags(saslListener), "--admin-password or --superusers")
	c.wantRefusal(append(issuer.Flags(), saslListener), "--admin-password or --superusers")
	c.wantRefusal(certificates(), "--superusers")
	c.wantRefusal(certificates("--admin-password", adminPassword), "--superusers") // No listener would take that password.
	c.start().wantStatus("/topics", 200)                                           // None of the refused starts has secured the cluster.
}
