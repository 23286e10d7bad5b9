//go:build deploy

package deploy

import (
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/silt/silt/internal/testkit/authtest"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/s3test"
)

const requiredValues = "--set=image=silt:test,postgres.secret=database,bucket.url=s3://bucket"

func TestChartRefusesValuesThatCannotWork(t *testing.T) {
	t.Parallel()
	for values, complaint := range map[string]string{
		"image=":                                         "image",
		"postgres.secret=":                               "secret",
		"bucket.url=file:///data":                        "url",
		"gateway.replica=3":                              "replica",
		"gateway.spool.size=10G":                         "size",
		"gateway.autoscaling.target=60":                  "target",
		"log.format=xml":                                 "format",
		"compactor.undeleteWindow=7":                     "undeleteWindow",
		"mirror.from={kafka:9092}":                       "go together",
		"mirror.from={SSL://kafka:9092},mirror.topics=a": "from",
		"mirror.tls.clientCertificate=true":              "needs mirror.tls.secret",
		"gateway.replicas=10":                            "maxReplicas",
		"gateway.autoscaling.mode=keda":                  "set gateway.autoscaling.prometheus",
		"acls=true":                                      "the first ACL",
		"tls.clientCertificates=true":                    "needs tls.secret",
		"tls.clientCertificates=true,tls.secret=x":       "in superusers",
		"acls=true,tls.secret=x,superusers={User:ops}":   "the first ACL",
	} {
		out, err := tool(t, "helm", "template", "silt", inRepo("deploy/chart"), requiredValues, "--set="+values).CombinedOutput()
		if err == nil || !strings.Contains(string(out), complaint) {
			t.Errorf("%s: got %v, want a complaint with %q:\n%.500s", values, err, complaint, out)
		}
	}
}

// These values are checked apart from the other tests, whose control plane has no second DNS domain and no storage class.
func TestChartTakesADomainAndAStorageClass(t *testing.T) {
	t.Parallel()
	out := output(t, tool(t, "helm", "template", "silt", inRepo("deploy/chart"), requiredValues,
		"--set=gateway.domain=kafka.example.com,gateway.spool.storageClass=gp3,gateway.spool.size=20Gi"))
	for _, line := range []string{"--advertise=$(POD_NAME).kafka.example.com:9092", `storageClassName: "gp3"`, "--spool-max-bytes=16384MiB"} {
		want(t, "the chart has "+line, strings.Contains(out, line+"\n"), true)
	}
}

func TestChartTakesDaysTerabytesAndHowToLog(t *testing.T) {
	t.Parallel()
	render := func(values string) string {
		return output(t, tool(t, "helm", "template", "silt", inRepo("deploy/chart"), "--kube-version=1.34.0", requiredValues, "--set="+values))
	}
	out := render("compactor.undeleteWindow=7d,gateway.spool.size=5TiB,log.format=json,log.level=warn,tables.replicas=1")
	for text, times := range map[string]int{
		"--undelete-window=7d\n": 1, "storage: 5Ti }": 1, "--spool-max-bytes=4194304MiB\n": 1, "--log-format=json\n": 4, "--log-level=warn\n": 4,
	} {
		want(t, "how often the chart has "+text, strings.Count(out, text), times)
	}
	// A flag would win over SILT_LOG_LEVEL in env. The values of an older release, which an upgrade may reuse, have no log and no mirror.
	for _, values := range []string{"acls=false", "log=null,mirror=null"} {
		want(t, "a flag for the log with "+values, strings.Contains(render(values), "--log-"), false)
	}
	want(t, "a silt-tables that nobody asked for", strings.Contains(render("acls=false"), "command: [silt-tables]"), false)
}

func TestChartRunsInKubernetes(t *testing.T) {
	t.Parallel()
	k, store, authority := startKubernetes(t), s3test.Start(t), authtest.NewAuthority(t)
	server := authority.Issue(pkix.Name{CommonName: "silt"})
	install := func(t *testing.T, chart, namespace, values string) *release {
		t.Parallel()
		r := &release{kubernetes: k, namespace: namespace, network: network{}}
		r.install(t, chart, "--values="+write(t, "values.yaml", values), "--set=bucket.secret=keys", "--set-literal=bucket.url="+store.S3URL(store.NewBucket(t)))
		if chart == inRepo("deploy/chart") { // Before 1.35, Kubernetes gives a pod no such label.
			for _, p := range r.pods {
				delete(p.Metadata.Labels, zoneLabel)
			}
		}
		r.start(t, secrets{
			"database": {"url": pgtest.Database(t)}, "keys": settings(store.Env()...), "admin": {"username": "admin", "password": "admin-secret\n"},
			"certificate": {"tls.crt": read(t, server.File), "tls.key": read(t, server.KeyFile), "ca.crt": read(t, authority.File)},
		})
		return r
	}

	t.Run("with the defaults", func(t *testing.T) {
		r := install(t, inRepo("deploy/chart"), "plain", "")
		options := []kgo.Opt{r.bootstrap(), r.network.dialer(nil)}
		awaitGateways(t, []string{"a", "b", "c"}, options...)
		for _, gateway := range r.gateways {
			wantQuorum(t, gateway, options...)
		}
		_, env := r.all[len(r.all)-1].commandLine()
		for _, c := range r.all { // A variable would keep the old password until the pod restarts.
			want(t, "the URL in a variable", c.env["SILT_POSTGRES"], "")
		}
		for _, command := range []string{"check", "segments"} { // As under kubectl exec.
			output(t, withEnv(tool(t, binary, command), env...))
		}
		r.wantSafeToShrink(t)
		r.stop(t)
	})

	t.Run("with logins and KEDA and monitoring", func(t *testing.T) {
		r := install(t, chartAsFrom135(t), "logins", read(t, "testdata/everything.yaml"))
		options := []kgo.Opt{r.bootstrap(), r.network.dialer(authority.Client(nil))}
		if _, err := kadm.NewClient(newClient(t, append(options, kgo.RequestRetries(0))...)).BrokerMetadata(waitContext(t)); err == nil {
			t.Fatal("a client was served without a login")
		}
		options = append(options, kgo.SASL(scram.Auth{User: "admin", Pass: "admin-secret"}.AsSha512Mechanism()))
		// KEDA does not run here, so nothing adds gateways to the first one.
		awaitGateways(t, []string{r.pods[0].Metadata.Labels[zoneLabel]}, options...)
		group := roundTrip(t, options...)
		web := "https://admin:admin-secret@" + r.network["silt.logins.svc:8090"]
		for host, status := range map[string]int{
			"silt:8090": 200, "silt.logins.svc:8090": 200, "silt.logins.svc.cluster.local": 200, "console.example.com": 200, "site.example": 403,
		} {
			want(t, "the console under "+host, statusOf(t, web+"/topics", host, authority.Client(nil)), status)
			want(t, "the registry under "+host, statusOf(t, web+"/registry/subjects", host, authority.Client(nil)), status)
		}
		eventually(t, func() error {
			page, err := get("http://" + r.gateways[0].ip + ":8080/metrics")
			if err == nil && !strings.Contains(page, `silt_group_lag{group="`+group) {
				err = errors.New("the metrics do not name the group")
			}
			return err
		})
		r.wantMonitored(t)
		r.stop(t)
	})

	t.Run("with client certificates and neither spools nor zones", func(t *testing.T) {
		r := install(t, inRepo("deploy/chart"), "certificates", `{tls: {secret: certificate, clientCertificates: true}, acls: true, superusers: ["User:CN=ops,O=Acme", "User:x"],
			gateway: {replicas: 2, autoscaling: {mode: none}, zones: false, spool: {enabled: false}}}`)
		as := func(name string) []kgo.Opt {
			return []kgo.Opt{r.bootstrap(), r.network.dialer(authority.Client(authority.Issue(pkix.Name{CommonName: name, Organization: []string{"Acme"}})))}
		}
		awaitGateways(t, []string{"", ""}, as("ops")...)
		roundTrip(t, as("ops")...)
		if _, err := kadm.NewClient(newClient(t, as("guest")...)).CreateTopic(waitContext(t), 1, -1, nil, "x"); !errors.Is(err, kerr.TopicAuthorizationFailed) {
			t.Fatalf("a guest's topic: got %v, want a denial", err)
		}
		want(t, "volume claims", len(list[struct{}](t, r, "/api/v1", "persistentvolumeclaims")), 0)
		r.stop(t)
	})

	t.Run("with a mirror of a cluster that has TLS and logins", func(t *testing.T) {
		login := kgo.SASL(scram.Auth{User: "admin", Pass: "admin-secret"}.AsSha256Mechanism())
		s := startSource(t, []string{"--tls-cert", server.File, "--tls-key", server.KeyFile, "--listen=sasl_ssl://127.0.0.1:0", "--admin-password=admin-secret"},
			kgo.DialTLSConfig(authority.Client(nil)), login)
		r := install(t, inRepo("deploy/chart"), "mirror", fmt.Sprintf(`{gateway: {replicas: 1, autoscaling: {mode: none}, zones: false, spool: {enabled: false}},
			mirror: {from: [%q], topics: "[A-Z0-9]{20,}|x", excludeTopics: x, groups: ".+", copyACLs: true,
				tls: {secret: certificate}, sasl: {secret: admin, mechanism: SCRAM-SHA-256}}}`, s.addr))
		s.awaitCopy(t, r.bootstrap(), r.network.dialer(nil))
		_, err := get("http://" + r.network["silt-mirror.mirror.svc:8080"] + "/metrics")
		must(t, err)
		_, env := r.all[0].commandLine()
		for _, command := range [][]string{{"status"}, {"promote", s.topic, "--yes"}} { // As under kubectl exec.
			output(t, withEnv(tool(t, binary, append([]string{"mirror"}, command...)...), env...))
		}
		r.stop(t)
	})
}

// A release is the chart in one namespace, and a process for each pod that Kubernetes has placed.
type release struct {
	*kubernetes
	namespace string
	network   network

	pods          []pod // A mirror, the gateways, the compactor and silt-tables, in that order.
	all, gateways []*container
}

func list[T any](t *testing.T, r *release, group, kind string) []T {
	t.Helper()
	return decode[struct{ Items []T }](t, r.get(t, group+"/namespaces/"+r.namespace+"/"+kind)).Items
}

func (r *release) bootstrap() kgo.Opt { return kgo.SeedBrokers("silt." + r.namespace + ".svc:9092") }

func (r *release) install(t *testing.T, folder string, values ...string) {
	t.Helper()
	r.create(t, "/api/v1/namespaces", `{"metadata": {"name": %q, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`, r.namespace)
	chart := append([]string{folder, requiredValues, "--namespace=" + r.namespace, "--kubeconfig=" + r.config}, values...)
	output(t, tool(t, "helm", append([]string{"lint", "--strict"}, chart...)...))
	output(t, tool(t, "helm", append([]string{"install", "silt"}, chart...)...))

	least := 1
	for _, hpa := range list[struct{ Spec struct{ MinReplicas int } }](t, r, "/apis/autoscaling/v2", "horizontalpodautoscalers") {
		least = hpa.Spec.MinReplicas
	}
	replicas := func() int {
		return list[struct{ Spec struct{ Replicas int } }](t, r, "/apis/apps/v1", "statefulsets")[0].Spec.Replicas
	}
	others := len(list[struct{}](t, r, "/apis/apps/v1", "deployments"))
	eventually(t, func() error {
		gateways := max(least, replicas())
		r.pods = list[pod](t, r, "/api/v1", "pods")
		if len(r.pods) != gateways+others || slices.ContainsFunc(r.pods, func(p pod) bool { return p.Spec.NodeName == "" }) {
			return fmt.Errorf("%d gateways and %d other pods were not placed: %+v", gateways, others, list[struct{ Message string }](t, r, "/api/v1", "events"))
		}
		return nil
	})
	slices.Reverse(r.pods)
	if r.pods[0].Metadata.Labels["app.kubernetes.io/component"] == "tables" {
		r.pods = append(r.pods[1:], r.pods[0])
	}

	before := replicas()
	output(t, tool(t, "helm", append([]string{"upgrade", "silt"}, chart...)...))
	want(t, "gateways after an upgrade", replicas(), before)
}

func (r *release) start(t *testing.T, secrets secrets) {
	t.Helper()
	services := list[kubeService](t, r, "/api/v1", "services")
	for _, p := range r.pods {
		want(t, "SILT_ variables from Services", p.Spec.EnableServiceLinks, false)
		folders := p.volumes(t, secrets)
		r.initialize(t, p, secrets, folders)
		c := p.container(t, p.Spec.Containers[0], secrets, folders)
		program := binary
		if command := p.Spec.Containers[0].Command; command != nil {
			program = filepath.Join(filepath.Dir(binary), command[0])
		}
		c.start(t, program)
		r.network.join(p, c.ip, r.namespace, services)
		r.all = append(r.all, c)
		if c.args[0] == "gateway" {
			r.gateways = append(r.gateways, c)
		}
	}
	for i, p := range r.pods {
		r.all[i].awaitReady(t)
		_, err := get(p.url(r.all[i].ip, p.Spec.Containers[0].LivenessProbe))
		must(t, err)
	}
}

func (r *release) stop(t *testing.T) {
	t.Helper()
	for _, c := range r.all {
		c.stop(t)
	}
}

// wantSafeToShrink checks the settings that keep a spool's records safe when gateways are removed.
func (r *release) wantSafeToShrink(t *testing.T) {
	t.Helper()
	drain, err := time.ParseDuration(regexp.MustCompile(`--drain-timeout=(\S+)`).FindStringSubmatch(strings.Join(r.gateways[0].args, " "))[1])
	must(t, err)
	want(t, "the grace period outlasts a drain", r.gateways[0].grace > drain, true)

	// Kubernetes deletes a volume claim along with its owner, so the claims must have none.
	claims := list[struct {
		Metadata struct{ OwnerReferences []any }
	}](t, r, "/api/v1", "persistentvolumeclaims")
	want(t, "volume claims", len(claims), len(r.gateways))
	want(t, "a claim's owners", len(claims[0].Metadata.OwnerReferences), 0)
	set := list[struct {
		Spec struct{ PersistentVolumeClaimRetentionPolicy struct{ WhenScaled string } }
	}](t, r, "/apis/apps/v1", "statefulsets")[0]
	want(t, "a claim after scaling in", set.Spec.PersistentVolumeClaimRetentionPolicy.WhenScaled, "Retain")

	eventually(t, func() error {
		type counts struct{ ExpectedPods, DesiredHealthy int }
		if got := list[struct{ Status counts }](t, r, "/apis/policy/v1", "poddisruptionbudgets")[0].Status; got != (counts{3, 2}) {
			return fmt.Errorf("the disruption budget is %+v, want 2 of 3 healthy", got)
		}
		return nil
	})
}

// wantMonitored follows the ServiceMonitor to each process, and KEDA's query back to the ServiceMonitor.
func (r *release) wantMonitored(t *testing.T) {
	t.Helper()
	monitor := list[struct {
		Spec struct {
			Selector  struct{ MatchLabels map[string]string }
			Endpoints []struct {
				Port        string
				Relabelings []struct{ Replacement string }
			}
		}
	}](t, r, "/apis/monitoring.coreos.com/v1", "servicemonitors")[0].Spec
	var pages []string
	for _, s := range list[kubeService](t, r, "/api/v1", "services") {
		for _, port := range s.Spec.Ports {
			if selects(monitor.Selector.MatchLabels, s.Metadata.Labels) && port.Name == monitor.Endpoints[0].Port {
				page, err := get("http://" + r.network[fmt.Sprintf("%s.%s.svc:%d", s.Metadata.Name, r.namespace, port.Port)] + "/metrics")
				must(t, err)
				pages = append(pages, page)
			}
		}
	}
	want(t, "processes scraped", len(pages), len(r.all))

	query := list[struct {
		Spec struct {
			Triggers []struct{ Metadata map[string]string }
		}
	}](t, r, "/apis/keda.sh/v1alpha1", "scaledobjects")[0].Spec.Triggers[0].Metadata["query"]
	want(t, query+" names the job", strings.Contains(query, `job="`+monitor.Endpoints[0].Relabelings[0].Replacement+`"`), true)
	wantValidQueries(t, query)
	must(t, parseSeries(pages...).answers(query))

	rules := list[struct{ Spec any }](t, r, "/apis/monitoring.coreos.com/v1", "prometheusrules")[0].Spec
	want(t, "alerts", parseAlerts(t, encode(t, rules)), alerts(t))
	dashboard := decode[struct{ Data map[string]string }](t, r.get(t, "/api/v1/namespaces/"+r.namespace+"/configmaps/silt-dashboard"))
	want(t, "the dashboard", dashboard.Data["silt.json"], read(t, inRepo(dashboardFile)))
}
