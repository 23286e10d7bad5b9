package cluster

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/text/encoding/unicode"

	"github.com/silt/silt/internal/testkit/authtest"
)

func TestCLITakesPEMFilesHoweverTheyWereSaved(t *testing.T) {
	ca := authtest.NewAuthority(t)
	g := newCluster(t).start(serving(ca.Issue(named("gateway")), sslListener, "--tls-client-ca", ca.File, "--superusers=User:CN=ann")...)
	sh, own := g.shell("SILT_BROKERS="+g.listener(0)), ca.Issue(named("ann"))
	byNotepad := func(text []byte) []byte { return []byte("\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n")) }
	byPowerShell := func(text []byte) []byte {
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(text)
		must(t, err)
		return wide
	}
	afterAnother := func(text []byte) []byte { return slices.Concat(byNotepad([]byte("a comment\n")), byNotepad(text)) }
	for _, save := range []func([]byte) []byte{byNotepad, byPowerShell, afterAnother} {
		saved := func(file string) string { return writeTemp(t, save(readWhole(t, file))) }
		sh.wantOutput("[]\n", "topics", "--json", "--ca", saved(ca.File), "--client-cert", saved(own.File), "--client-key", saved(own.KeyFile))
	}

	key := string(readWhole(t, own.KeyFile))
	_, complaint, _ := sh.try("topics", "--client-cert", own.File, "--client-key="+key)
	wantText(t, complaint, "--client-key takes the name of a file")
	wantNoSecret(t, complaint, strings.Split(key, "\n")[1])
}

func TestCLITakesAPasswordThatWasReadFromAFile(t *testing.T) {
	g := newCluster(t).startWithLogins()
	g.setPassword("ann", " spaced ", kadm.ScramSha512)
	as := func(user, password string) shell {
		return g.shell("SILT_BROKERS="+g.listener(0), "SILT_USER="+user, "SILT_PASSWORD="+password)
	}
	as("admin", "\ufeff"+adminPassword+"\r\n\r\n").run("topics")
	as("admin", "\n"+adminPassword+"\n \n").run("topics")
	as("ann", " spaced \n").run("topics")
	as("admin", adminPassword+" ").wantFailure("the login was refused", "topics")
	as("admin", "admin\n"+adminPassword).wantFailure("one line of UTF-8", "topics")
}

func TestCLIUsesWhicheverBrokerAnswers(t *testing.T) {
	deaf, err := net.Listen("tcp", "127.0.0.1:0") // The kernel takes connections for it, and nobody reads them.
	must(t, err)
	defer deaf.Close()
	g := newCluster(t).start()
	sh := g.shell("SILT_BROKERS=" + deaf.Addr().String() + "," + g.Addr())
	sh.piping("a\n").run("produce", "orders")
	sh.wantOutput("a\n", "consume", "orders")
	status, _, _ := sh.try("cluster") // It has no compactor.
	wantText(t, status, g.Addr())
}
