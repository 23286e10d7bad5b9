//go:build compat

package console

import (
	"bufio"
	"crypto/x509/pkix"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/silt/silt/internal/testkit/authtest"
)

const adminPassword = "correct-horse-battery"

// followWelcome runs the commands that the open page gives, and checks that the record comes back.
func followWelcome(b *browser, variables ...string) {
	lines := strings.Split(b.eval(`document.querySelector('.commands').innerText`), "\n")
	last := len(lines) - 1
	script := strings.ReplaceAll(strings.Join(lines[:last], " >&2\n")+" >&2\nexec "+lines[last], "silt ", `"$BINARY" `)
	shell := exec.CommandContext(b.ctx, "sh", "-ec", script)
	shell.Env, shell.Stderr = append(append(os.Environ(), "BINARY="+binary), variables...), b.t.Output()
	output, err := shell.StdoutPipe()
	must(b.t, err)
	must(b.t, shell.Start())
	line, _ := bufio.NewReader(output).ReadString('\n')
	_, _ = shell.Process.Kill(), shell.Wait() // The consumer would go on for ever.
	wantText(b.t, line, "hello")
}

func TestAnEmptyClusterSaysHowToSendAFirstRecord(t *testing.T) {
	t.Parallel()
	b := newBrowser(t, newCluster(t, "a").gateways[0].HTTP())
	b.open("/")
	followWelcome(b)
	b.await(`!document.querySelector('.commands')`)
}

func TestASecuredClusterShowsItsSuperusersHowToConnectAndWhoMayDoWhat(t *testing.T) {
	t.Parallel()
	const user = `<marquee>app`
	authority := authtest.NewAuthority(t)
	certificate := authority.Issue(pkix.Name{CommonName: "silt"})
	c := newCluster(t)
	g := c.start("--listen", "sasl_ssl://127.0.0.1:0", "--tls-cert", certificate.File, "--tls-key", certificate.KeyFile,
		"--admin-password", adminPassword, "--no-auto-create-topics")
	b := newBrowser(t, g.HTTP()).logIn("admin", adminPassword)
	b.tour("secured", "/")
	wantText(t, b.text(), "security.protocol=SASL_SSL", "bootstrap.servers="+g.Addr())
	followWelcome(b, "SILT_PASSWORD="+adminPassword, "SILT_CA="+authority.File)

	admin := kadm.NewClient(c.client(kgo.DialTLSConfig(authority.Client(nil)), kgo.SASL(scram.Auth{User: "admin", Pass: adminPassword}.AsSha512Mechanism())))
	_, err := admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "secret"}})
	must(t, err)
	_, err = admin.CreateACLs(t.Context(), kadm.NewACLs().Allow("User:"+user).AllowHosts("*").Topics("orders.").
		ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpRead))
	must(t, err)
	_, err = admin.AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new(user)}}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1 << 20}},
	}})
	must(t, err)
	for path, row := range map[string][]string{
		"/users":  {"User:" + user, "SCRAM-SHA-256", "by its ACLs", "1"},
		"/acls":   {"User:" + user, "allow", "read", "topic", "orders.", "prefixed", "*"},
		"/quotas": {user, "all together", "1.0 MiB/s", "not set"},
	} {
		b.tour("secured", path)
		want(t, "the first row of "+path, b.rows(0)[0], row)
		_, err := g.Get(t.Context(), path+"/")
		if err == nil || !strings.Contains(err.Error(), "401") {
			t.Errorf("%s without a login: %v", path, err)
		}
	}
}
