//go:build deploy

package deploy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/pgtest"
)

type service struct {
	Image               string
	PullPolicy          string `json:"pull_policy"`
	Build               *struct{ Context string }
	Entrypoint, Command []string
	Environment         map[string]string
	Healthcheck         struct{ Test []string }
	Volumes             []struct{ Source, Target string }
	Grace               string `json:"stop_grace_period"`
	Ports               []struct {
		HostIP    string `json:"host_ip"`
		Published string
		Target    int
	}
}

var (
	withMinIO      = []string{"compose.yaml"}
	withLocalStack = []string{"compose.yaml", "compose.localstack.yaml"}
)

func composeConfig(t *testing.T, files []string, env ...string) map[string]service {
	t.Helper()
	args := []string{"--env-file", "/dev/null"}
	for _, file := range files {
		args = append(args, "--file", inRepo("localstack/"+file))
	}
	config := output(t, withEnv(tool(t, "docker-compose", append(args, "config", "--format", "json")...), env...))
	return decode[struct{ Services map[string]service }](t, config).Services
}

func TestComposeTakesEachImageFromAVariable(t *testing.T) {
	t.Parallel()
	images := map[string]bool{}
	for _, files := range [][]string{withMinIO, withLocalStack} {
		for _, s := range composeConfig(t, files, "SILT_IMAGE=a", "POSTGRES_IMAGE=b", "MINIO_IMAGE=c", "LOCALSTACK_IMAGE=d") {
			images[s.Image] = true
		}
	}
	want(t, "images", slices.Sorted(maps.Keys(images)), []string{"a", "b", "c", "d"})
}

func TestComposeNeverPullsTheImageThatItBuildsNorBuildsOneThatIsGiven(t *testing.T) {
	t.Parallel()
	for _, files := range [][]string{withMinIO, withLocalStack} {
		built, given := composeConfig(t, files), composeConfig(t, files, "SILT_IMAGE=given")
		for _, name := range []string{"gateway-1", "gateway-2", "gateway-3", "compactor", "tables"} {
			want(t, "when "+name+" pulls silt:local", built[name].PullPolicy, "never")
			want(t, name+" builds silt:local", built[name].Build != nil, name == "gateway-1")
			want(t, "when "+name+" pulls a given image", given[name].PullPolicy, "missing")
			want(t, name+" builds over a given image", given[name].Build != nil, false)
		}
		want(t, "what is built", built["gateway-1"].Build.Context, root)
	}
}

func TestComposeServesTheHostAndOtherContainers(t *testing.T) {
	t.Parallel()
	runCompose(t, composeConfig(t, withMinIO))
}

// MinIO stands in for LocalStack, on its port, so this shows only that the other services are set up for it.
func TestComposeServesThemThroughTheAWSDriver(t *testing.T) {
	t.Parallel()
	services := composeConfig(t, withLocalStack)
	for _, name := range []string{"gateway-1", "gateway-2", "gateway-3", "compactor", "tables"} {
		want(t, name+"'s driver", strings.HasPrefix(services[name].Environment["SILT_BUCKET"], "s3://"), true)
	}
	standIn, port := composeConfig(t, withMinIO)["s3"], fmt.Sprint(":", services["s3"].Ports[0].Target)
	for _, words := range [][]string{standIn.Command, standIn.Healthcheck.Test} {
		for i := range words {
			words[i] = strings.ReplaceAll(words[i], ":9000", port)
		}
	}
	services["s3"] = standIn
	runCompose(t, services)
}

func runCompose(t *testing.T, services map[string]service) {
	t.Helper()
	containers, host, inside := composeContainers(t, services)
	containers["s3"].start(t, "minio")
	containers["s3"].awaitReady(t)
	for range 2 { // The command runs again at every docker compose up.
		args, env := containers["bucket"].commandLine()
		output(t, withEnv(tool(t, args[0], args[1:]...), env...))
	}
	silt := []*container{containers["gateway-1"], containers["gateway-2"], containers["gateway-3"], containers["compactor"]}
	for _, c := range silt {
		c.start(t, binary)
	}
	tables := containers["tables"]
	want(t, "the program of tables", tables.args[0], "silt-tables")
	tables.args, silt = tables.args[1:], append(silt, tables)
	tables.start(t, tablesBinary())
	for _, c := range silt {
		c.awaitReady(t)
	}

	var topic string
	for seed, n := range map[string]network{"127.0.0.1:9092": host, "gateway-1:9092": inside} {
		options := []kgo.Opt{kgo.SeedBrokers(seed), n.dialer(nil)}
		awaitGateways(t, []string{"a", "b", "c"}, options...)
		topic = roundTrip(t, options...)
	}
	awaitTable(t, topic, host["127.0.0.1:8080"], kgo.SeedBrokers("127.0.0.1:9092"), host.dialer(nil))
	for _, gateway := range silt[:3] {
		wantQuorum(t, gateway, kgo.SeedBrokers("gateway-1:9092"), inside.dialer(nil))
	}
	want(t, "the port that is published for the console", services["gateway-1"].Environment["SILT_WEB"], ":8080")
	for name, status := range map[string]int{"127.0.0.1:8080": 200, "gateway-1:8080": 200, "site.example:8080": 403} {
		want(t, "the console under "+name, statusOf(t, "http://"+host["127.0.0.1:8080"]+"/topics", name, nil), status)
	}
	for _, c := range silt {
		c.stop(t)
	}
}

// composeContainers returns a container for each service, and the addresses that can
// be reached from the host and from inside a container.
func composeContainers(t *testing.T, services map[string]service) (containers map[string]*container, host, inside network) {
	t.Helper()
	containers, host, inside = map[string]*container{}, network{}, network{}
	postgres := services["postgres"].Environment
	hosts := []string{
		fmt.Sprintf("postgres://%s:%s@postgres:5432/%s?sslmode=disable", postgres["POSTGRES_USER"], postgres["POSTGRES_PASSWORD"], postgres["POSTGRES_DB"]),
		pgtest.Database(t),
	}
	for name, s := range services {
		c := &container{ip: newIP(), args: slices.Concat(s.Entrypoint, s.Command), env: s.Environment}
		containers[name], inside[name+":9092"] = c, c.ip+":9092"
		// Replace the addresses that Silt dials. Those that it tells clients stay as they are.
		for _, before := range []string{"//", "@", "--peer-advertise="} {
			hosts = append(hosts, before+name+":", before+c.ip+":")
		}
		for _, port := range s.Ports {
			want(t, "where "+name+" is published", port.HostIP, "127.0.0.1")
			address := port.HostIP + ":" + port.Published
			want(t, "what else is at "+address, host[address], "")
			host[address] = fmt.Sprint(c.ip, ":", port.Target)
		}
		if test := s.Healthcheck.Test; test != nil {
			c.probe = strings.Replace(test[len(test)-1], "127.0.0.1", c.ip, 1)
		}
		if s.Grace != "" {
			var err error
			c.grace, err = time.ParseDuration(s.Grace)
			must(t, err)
		}
	}
	volumes := t.TempDir()
	for name, c := range containers {
		c.here = slices.Clone(hosts)
		for _, v := range services[name].Volumes {
			c.here = append(c.here, v.Target, volumes+"/"+v.Source)
		}
	}
	return containers, host, inside
}
