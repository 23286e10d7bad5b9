//go:build compat

package compat

import (
	"context"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/silt/silt/internal/testkit/authtest"
	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/kafkatest"
)

func (s *secured) producer(d driver, w way, settings []string) *exec.Cmd {
	cmd := d.with(settings...).command("produce", "--brokers", s.addr[w.protocol], "--topic", "logins")
	// Java asks only the token endpoints that a system property lists.
	cmd.Env = append(os.Environ(), lightJVM+" -Dorg.apache.kafka.sasl.oauthbearer.allowed.urls="+s.issuer.URL+"/token")
	child.DieWithParent(cmd)
	return cmd
}

func (s *secured) wantDriverToLogIn(d driver, settings func(way) []string) {
	s.t.Helper()
	s.wantEachToWrite(allWays, func(w way, value string) { s.run(s.producer(d, w, settings(w)), "0\t"+value+"\n") })
}

func (s *secured) wantFailure(cmd *exec.Cmd, input, cause string) {
	s.t.Helper()
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err == nil {
		s.t.Fatalf("%s succeeded:\n%s", cmd, output)
	}
	wantText(s.t, string(output), cause)
}

func TestJavaLogsInEachWay(t *testing.T) {
	s := newCluster(t).startSecured()
	java := s.javaDriver(kafkatest.Current)
	s.wantDriverToLogIn(java, func(w way) []string { return s.javaSettings(w, adminPassword) })
	s.wantFailure(s.producer(java, bySCRAM256, s.javaSettings(bySCRAM256, "wrong")), "0\tx\n", "SaslAuthenticationException")
}

func TestConfluentKafkaLogsInEachWay(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2.3.0", "2.16.2"} {
		t.Run(version, func(t *testing.T) {
			s := newCluster(t).startSecured()
			s.wantDriverToLogIn(s.pythonDriver("confluent-kafka", version), s.librdkafkaSettings)
		})
	}
}

func TestKafkaPythonLogsInEachWay(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2.0.2", "3.0.13"} { // The older one knows only the first version of the handshake.
		t.Run(version, func(t *testing.T) {
			s := newCluster(t).startSecured()
			s.wantDriverToLogIn(s.pythonDriver("kafka-python", version), s.kafkaPythonSettings)
		})
	}
}

func TestTheOtherClientsLogInOverTLS(t *testing.T) {
	s := newCluster(t).startSecured()
	var lines string
	for i, d := range []driver{s.goDriver("sarama"), s.goDriver("kafka-go"), s.kafkaJSDriver(), s.pythonDriver("aiokafka", "0.15.0")} {
		s.run(d.command("produce", "--brokers", s.addr[byPlain.protocol], "--topic", "logins", "--ca", s.ca.File, "--password", adminPassword), "0\t"+d.name+"\n")
		lines += d.name + "\n"
		s.eventually("the record, for which kafka-go does not wait", func() bool {
			ends, err := kadm.NewClient(s.asAdmin).ListEndOffsets(s.ctx, "logins")
			must(t, err)
			return ends["logins"][0].Offset > int64(i)
		})
	}
	s.wantStored(lines)
}

func TestKcatLogsInEachWayButWithTheUnsignedTokensThatItMakes(t *testing.T) {
	s := newCluster(t).startSecured()
	s.wantEachToWrite([]way{byPlain, bySCRAM256, bySCRAM512, byCertificate}, func(w way, value string) {
		s.run(s.kcat(s.addr[w.protocol], kcatFlags(s.librdkafkaSettings(w), "-P", "-t", "logins")...), value)
	})
	unsigned := s.background("kcat", s.kcat(s.addr["SASL_PLAINTEXT"], kcatFlags([]string{
		"security.protocol=SASL_PLAINTEXT", "sasl.mechanism=OAUTHBEARER",
		"enable.sasl.oauthbearer.unsecure.jwt=true", "sasl.oauthbearer.config=principal=" + tokenUser,
	}, "-L", "-m", "60")...))
	_, err := unsigned.AwaitLog(s.ctx, regexp.MustCompile("invalid credentials"))
	must(t, err)
}

func TestFranzGoLogsInEachWay(t *testing.T) {
	s := newCluster(t).startSecured()
	credentials := scram.Auth{User: "admin", Pass: adminPassword}
	mechanisms := map[way][]sasl.Mechanism{
		byPlain:    {plain.Auth{User: "admin", Pass: adminPassword}.AsMechanism()},
		bySCRAM256: {credentials.AsSha256Mechanism()},
		bySCRAM512: {credentials.AsSha512Mechanism()},
		byToken:    {oauth.Auth{Token: s.issuer.Token(tokenUser, nil)}.AsMechanism()},
	}
	s.wantEachToWrite(allWays, func(w way, value string) {
		options := []kgo.Opt{kgo.SASL(mechanisms[w]...)}
		if strings.HasSuffix(w.protocol, "SSL") {
			options = append(options, kgo.DialTLSConfig(s.ca.Client(s.own)))
		}
		must(t, s.franz(w.protocol, options...).ProduceSync(s.ctx, &kgo.Record{Topic: "logins", Value: []byte(value)}).FirstErr())
	})
}

func TestJavaLogsInAgainWhileItProduces(t *testing.T) {
	s := newCluster(t).startSecured("--session-lifetime", "5s")
	s.asAdmin.Close()
	accepted := func() int { return s.counter(s.gateway, `result="accepted"}`) }
	// With no retries, a connection that is closed under a request fails the producer.
	cmd := s.producer(s.javaDriver(kafkatest.Current), bySCRAM512,
		append(s.javaSettings(bySCRAM512, adminPassword), "retries=0", "enable.idempotence=false"))
	input, err := cmd.StdinPipe()
	must(t, err)
	producer := s.background("producer", cmd)

	// Write until the producer has logged in four times. The first two logins open its two connections, and the rest are renewals.
	var lines strings.Builder
	for n, enough := 0, accepted()+4; accepted() < enough; n++ {
		_, err := fmt.Fprintf(input, "0\t%d\n", n)
		must(t, err)
		fmt.Fprintln(&lines, n)
		time.Sleep(10 * time.Millisecond)
	}
	must(t, input.Close())
	must(t, producer.StopWith(0, waitTimeout)) // No signal: it ends with its input.
	if s.counter(s.gateway, `"not-logged-in"}`) > 0 {
		t.Error("a session expired")
	}
	s.wantStored(lines.String())
}

func TestASubjectIsWrittenAsJavaWritesIt(t *testing.T) {
	s := newCluster(t).startSecured()
	attribute := func(value any, id ...int) pkix.AttributeTypeAndValue {
		return pkix.AttributeTypeAndValue{Type: id, Value: value}
	}
	ia5 := func(text string) asn1.RawValue { return asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte(text)} }
	own := s.ca.Issue(pkix.Name{OrganizationalUnit: []string{"one", "two"}, ExtraNames: []pkix.AttributeTypeAndValue{
		attribute(ia5("test"), 0, 9, 2342, 19200300, 100, 1, 25),
		attribute(`  Zoë, "a=b" #1 <c+d>; \  `, 2, 5, 4, 3),
		attribute("#Acme", 2, 5, 4, 10),
		attribute(ia5("zoe@example.test"), 1, 2, 840, 113549, 1, 9, 1),
		attribute("42", 2, 5, 4, 5),
		attribute("zoe", 0, 9, 2342, 19200300, 100, 1, 1),
	}})
	subject, _ := s.run(exec.CommandContext(s.ctx, "java", "-Dstdout.encoding=UTF-8", "-Dfile.encoding=UTF-8", "../clients/java/Subject.java"),
		s.readFile(own.File))

	resp, err := kmsg.NewPtrDescribeUserSCRAMCredentialsRequest().RequestWith(s.ctx, s.franz("SSL", kgo.DialTLSConfig(s.ca.Client(own))))
	must(t, err)
	wantText(t, *resp.ErrorMessage, "allows User:"+subject+" to ")
}

func TestKafkasToolsManageUsersQuotasAndACLs(t *testing.T) {
	s := newCluster(t).startSecured()
	properties := s.writeFile(strings.Join(s.javaSettings(bySCRAM512, adminPassword), "\n"))
	tool := func(name string, args ...string) string {
		t.Helper()
		return s.toolAt(s.addr[bySCRAM512.protocol], "", name, append(args, "--command-config", properties)...)
	}
	configs := func(args ...string) string {
		return tool("ConfigCommand", append(args, "--entity-type", "users", "--entity-name", "alice")...)
	}
	acls := func(args ...string) string { return tool("AclCommand", append(args, "--topic", "logins")...) }
	write := func() *exec.Cmd {
		return s.kcat(s.addr[bySCRAM256.protocol], kcatFlags(
			append(s.librdkafkaSettings(bySCRAM256), "sasl.username=alice", "sasl.password=hers"), "-P", "-t", "logins")...)
	}

	configs("--alter", "--add-config", "SCRAM-SHA-256=[iterations=8192,password=hers]")
	configs("--alter", "--add-config", "producer_byte_rate=1048576")
	wantText(t, configs("--describe"), "SCRAM-SHA-256=iterations=8192", "producer_byte_rate=1048576")
	s.wantFailure(write(), "denied", "Topic authorization failed")

	acls("--add", "--allow-principal", "User:alice", "--producer")
	wantText(t, acls("--list"), "principal=User:alice, host=*, operation=WRITE, permissionType=ALLOW")
	s.run(write(), "allowed")
	acls("--remove", "--force")
	s.wantFailure(write(), "denied again", "Topic authorization failed")

	configs("--alter", "--delete-config", "SCRAM-SHA-256")
	s.wantFailure(write(), "deleted", "invalid credentials")
	s.wantStored("allowed\n")
}

func TestTheCommandsThatDevPrintsWorkWhateverItsListenerNeeds(t *testing.T) {
	t.Parallel()
	ca := authtest.NewAuthority(t)
	own := ca.Issue(pkix.Name{CommonName: "anyone"})
	files := []string{"--tls-cert", own.File, "--tls-key", own.KeyFile}
	for name, args := range map[string][]string{
		"certificate": append([]string{"--listen", "ssl://127.0.0.1:0", "--tls-client-ca", ca.File, "--superusers", "User:CN=anyone"}, files...),
		"password":    append([]string{"--listen", "127.0.0.1:0,SASL_SSL://localhost:0", "--admin-password", adminPassword, "--acls"}, files...),
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
			defer cancel()
			c := &cluster{t: t, ctx: ctx}
			dev := c.background("dev", exec.Command(binary, append([]string{"dev", "--data", t.TempDir(), "--http", "127.0.0.1:0"}, args...)...))
			commands, err := dev.AwaitLog(ctx, regexp.MustCompile(`echo hello.*\n.* consume .*\n`))
			must(t, err)
			shell := exec.CommandContext(ctx, "sh", "-ec", commands[0])
			shell.Env = append(os.Environ(), "SILT_CA="+ca.File)
			if name == "password" {
				shell.Env = append(shell.Env, "SILT_PASSWORD="+adminPassword)
			} else {
				shell.Env = append(shell.Env, "SILT_CLIENT_CERT="+own.File, "SILT_CLIENT_KEY="+own.KeyFile)
			}
			got, _ := c.run(shell, "")
			wantSame(t, got, "hello\n")
			must(t, dev.Stop(waitTimeout))
			if strings.Contains(dev.Log(), adminPassword) {
				t.Error("the password is shown")
			}
		})
	}
}
