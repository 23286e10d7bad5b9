package cluster

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/authtest"
)

func TestProfilesNeedASuperuserOnEveryProcessOnceAnyListenerNeedsALogin(t *testing.T) {
	c := newCluster(t)
	c.env = []string{"SILT_SUPERUSERS=User:ops"}
	open := c.start()
	processes := []string{open.HTTP(), c.startCompactor().HTTP()}
	wantEverywhere := func(user *url.Userinfo, status int, paths ...string) {
		t.Helper()
		for _, addr := range processes {
			for _, path := range paths {
				got, _ := getAs(t, user, addr, path)
				want(t, fmt.Sprint("the status of ", path, " for ", user), got, status)
			}
		}
	}
	wantEverywhere(nil, http.StatusOK, "/debug/pprof/heap")
	wantEverywhere(nil, http.StatusNotFound, "/debug/pprof/cmdline")

	must(t, open.Stop())
	g := c.startWithLogins()
	g.setPassword("ops", "theirs", kadm.ScramSha512)
	g.setPassword("alice", "hers", kadm.ScramSha256)
	processes = []string{g.HTTP(), c.start().HTTP(), processes[1]}
	admin := url.UserPassword("admin", adminPassword)
	for _, addr := range processes {
		eventually(t, "the guard", func() bool {
			anonymous, _ := getAs(t, nil, addr, "/debug/pprof/")
			ops, _ := getAs(t, url.UserPassword("ops", "theirs"), addr, "/debug/pprof/")
			return anonymous == http.StatusUnauthorized && ops == http.StatusOK
		})
	}
	for _, user := range []*url.Userinfo{nil, url.User("admin"), url.UserPassword("admin", "theirs"), url.UserPassword("alice", "hers")} {
		wantEverywhere(user, http.StatusUnauthorized, "/", "/topics", "/topics/t", "/groups", "/debug/pprof", "/debug/pprof/heap", "/debug/pprof/profile", "/debug/pprof/trace")
	}
	wantEverywhere(admin, http.StatusOK, "/debug/pprof/heap", "/debug/pprof/trace?seconds=0.01")
	wantEverywhere(admin, http.StatusNotFound, "/debug/pprof/cmdline")
	wantEverywhere(nil, http.StatusOK, "/healthz", "/readyz", "/metrics")
}

func wantNoSecret(t *testing.T, text string, secrets ...string) {
	t.Helper()
	for line := range strings.Lines(text) {
		for _, s := range secrets {
			if strings.Contains(line, s) {
				t.Errorf("%q is shown: %.500s", s, line)
			}
		}
	}
}

func TestNoSecretIsLoggedMeasuredOrDescribed(t *testing.T) {
	c, issuer := newCluster(t), authtest.StartIssuer(t)
	postgres, bucket := c.proxyPostgres(), c.proxyBucket(drivers["s3"])
	postgresPassword, _ := c.postgresURL().User.Password()
	const usersPassword = "alice's own"
	good, bad := issuer.Token("alice", nil), badTokens(t, issuer)
	secrets := []string{adminPassword, usersPassword, secret, postgresPassword, good[strings.LastIndex(good, "."):]}
	for _, variable := range c.env {
		if key, found := strings.CutPrefix(variable, "AWS_SECRET_ACCESS_KEY="); found {
			secrets = append(secrets, key)
		}
	}
	want(t, "secrets", len(secrets), 6)
	c.env = append(c.env, "SILT_LOG_LEVEL=debug")
	g, compactor := c.startWithLogins(issuer.Flags()...), c.startCompactor()
	g.setPassword("alice", usersPassword, kadm.ScramSha256)
	g.loggedIn(asPlain("alice", usersPassword))
	g.loggedIn(asBearer(good))

	// Failures are logged once a second at most, so each is repeated until it shows in the log.
	logged := func(fail func()) {
		before := strings.Count(g.Log(), "a login failed")
		eventually(t, "the failure to be logged", func() bool {
			fail()
			return strings.Count(g.Log(), "a login failed") > before
		})
	}
	logged(func() { g.wantRefused(asPlain("alice", secret)) })
	logged(func() { g.wantRefused(asPlain(usersPassword, "alice")) })
	for _, name := range []string{"opaque", "expired", "altered", "HMAC"} {
		secrets = append(secrets, bad[name][strings.LastIndex(bad[name], ".")+1:])
		logged(func() { g.wantRefused(asBearer(bad[name])) })
	}

	admin := g.loggedIn(asAdmin)
	p := admin.createTopic("orders", 1)
	described := ask(admin, &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: fmt.Sprint(g.NodeID())},
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: p.topic},
	}})
	for _, resource := range described.Resources {
		wantCode(t, resource.ErrorCode, noError)
	}
	shown := string(described.AppendTo(nil))

	bucket.Cut()
	failing := produceRequest(p, batchOf("lost"))
	failing.TimeoutMillis = millis(time.Second)
	shown += string(ask(admin, failing).AppendTo(nil))
	postgres.Cut()
	shown += string(ask(admin, &kmsg.DescribeUserSCRAMCredentialsRequest{}).AppendTo(nil))
	for _, process := range []interface {
		Log() string
		HTTP() string
	}{g, compactor} {
		eventually(t, "the outage to be logged", func() bool { return strings.Contains(process.Log(), "read the security settings") })
		_, metrics := getAs(t, nil, process.HTTP(), "/metrics")
		shown += metrics + process.Log()
	}
	wantNoSecret(t, shown, secrets...)
}

func TestNeitherHelpNorAMistypedCommandShowsASecret(t *testing.T) {
	t.Parallel()
	url := "postgres://silt:" + secret + "@127.0.0.1:1/silt"
	env := []string{"SILT_POSTGRES=" + url, "SILT_BUCKET=" + folderURL(t.TempDir()), "SILT_ADMIN_PASSWORD=" + secret, "SILT_LISTEN=127.0.0.1:0"}
	for wanted, args := range map[string][]string{
		"SILT_ADMIN_PASSWORD": {"gateway", "--help"},
		"--data":              {"dev", "--help"},
		"SILT_POSTGRES":       {"compactor", "--help"},
		"equals sign":         {"gateway", "--admin-password", "-" + secret},
		"quotes":              {"gateway", "--admin-password", "my", secret},
		"belongs to no flag":  {"migrate", url},
		"did you mean":        {"gateway", "--admin-pasword=" + secret},
		`"gateway"?`:          {"gatway"},
		"without a password":  {"gateway", saslListener, "--oauth-issuer", "https://silt:" + secret + "@127.0.0.1:1"},
	} {
		output, _ := silt(t.Context(), env, args...).CombinedOutput()
		wantText(t, string(output), wanted)
		wantNoSecret(t, string(output), secret)
	}
}
