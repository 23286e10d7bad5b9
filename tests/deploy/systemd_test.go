//go:build deploy

package deploy

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/pgtest"
)

func TestUnitsAreValidAndShareAMachine(t *testing.T) {
	t.Parallel()
	ip, packaged := newIP(), filepath.Join(filepath.Dir(binary), "deploy", "systemd")
	env := settings(read(t, filepath.Join(packaged, "silt.env")))
	env["SILT_POSTGRES"], env["SILT_BUCKET"] = pgtest.Database(t), "file://"+t.TempDir()
	env["SILT_WEB"] = "127.0.0.1:8090" // The compactor must not take this port too.

	start := func(name, port string) (*container, map[string]string) {
		text := strings.ReplaceAll(read(t, filepath.Join(packaged, name)), "/usr/local/bin/silt", binary)
		path := write(t, name, text)
		// systemd-analyze exits 0 after most complaints, and also complains about the machine's own units.
		out, err := tool(t, "systemd-analyze", "verify", path).CombinedOutput()
		if err != nil || strings.Contains(string(out), name) {
			t.Fatalf("%s: %v\n%s", name, err, out)
		}
		unit := settings(text)
		words := strings.Fields(os.Expand(unit["ExecStart"], func(name string) string { return env[name] }))
		// Every listener moves to the machine's own address. The mirror's source is another machine, so it stays.
		c := &container{
			ip: ip, args: words[1:], env: env, probe: "http://" + ip + port + "/readyz", grace: waitTimeout,
			here: []string{"FROM=127.0.0.1:", "FROM=127.0.0.1:", "=127.0.0.1:", "=" + ip + ":", "/var/lib/silt", t.TempDir()},
		}
		c.start(t, words[0])
		c.awaitReady(t)
		return c, unit
	}
	tables, _ := start("silt-tables.service", ":8077")
	gateway, unit := start("silt-gateway.service", ":8080")
	compactor, _ := start("silt-compactor.service", ":8079")
	roundTrip(t, kgo.SeedBrokers(ip+":9092"))

	source := startSource(t, nil)
	env = maps.Clone(env)
	for name, value := range settings(read(t, filepath.Join(packaged, "mirror.env"))) {
		env[name] = strings.Trim(value, "'")
	}
	env["SILT_MIRROR_FROM"] = source.addr // The file's hosts are examples, and must never be dialled.
	mirror, _ := start("silt-mirror.service", ":8078")
	source.awaitCopy(t, kgo.SeedBrokers(ip+":9092"))
	mirror.stop(t)

	drain, err := time.ParseDuration(env["SILT_DRAIN_TIMEOUT"])
	must(t, err)
	gateway.grace, err = time.ParseDuration(unit["TimeoutStopSec"] + "s")
	must(t, err)
	want(t, "the stop timeout outlasts a drain", gateway.grace > drain, true)
	gateway.stop(t)
	compactor.stop(t)
	tables.stop(t)
}
