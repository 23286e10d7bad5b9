package cluster

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func (s securedCluster) managesUsers() {
	sh := s.admin
	wantLogin := func(password string, works bool) {
		s.t.Helper()
		for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
			_, complaint, _ := s.as("ann", password).try("topics", "--json", "--mechanism", mechanism)
			want(s.t, "a refusal in "+complaint, strings.Contains(complaint, "the login was refused"), !works)
			want(s.t, "no complaint", complaint == "", works)
		}
	}
	generated := sh.run("users", "create", "ann", "--generate")
	wantLogin(generated, true)
	sh.wantFailure("exists", "users", "create", "User:ann", "--generate")
	wantRow(s.t, sh.run("users"), "ann", "SCRAM-SHA-256,SCRAM-SHA-512")
	wantText(s.t, sh.run("users", "--json"), `{"user":"ann","mechanisms":["SCRAM-SHA-256","SCRAM-SHA-512"]}`)

	file := writeTemp(s.t, []byte("\ufeffsecond one\r\n"))
	sh.run("users", "password", "ann", "--new-password-file", file)
	wantLogin(generated, false)
	sh.wantOutput("", "users", "password", "ann", "--generate", "--dry-run")
	sh.run("users", "delete", "ann", "--dry-run", "--yes")
	s.as("ann", "wrong").run("topics", "--password-file", file)
	sh.run("users", "delete", "ann", "--yes")
	wantLogin("second one", false)
}

func (s securedCluster) leavesNothingToInherit() {
	t, sh := s.t, s.admin
	s.newUser("leaver", "--consume=inherited")
	sh.run("acls", "deny", "leaver", "--produce=inherited", "--yes")
	sh.run("quotas", "set", "leaver", "--client-id=old", "--produce-rate=1MiB")
	sh.run("users", "delete", "leaver", "--dry-run")
	sh.run("users", "delete", "leaver", "--keep-access", "--yes")
	wantRow(t, sh.run("quotas"), "leaver", "old", "1MiB/s", "-")
	_, note, err := sh.try("acls", "allow", "leaver", "--group=a,b", "--dry-run")
	must(t, err)
	wantText(t, note, "User:leaver has no password", "taken as one name")
	_, note, err = sh.try("users", "create", "leaver", "--generate")
	must(t, err)
	wantRow(t, note, "User:leaver", "allow", "read", "topic", "inherited", "*")

	sh.run("users", "delete", "leaver", "--yes")
	type shownACL struct{ Permission string }
	want(t, "the ACLs", decoded[[]shownACL](sh, "acls", "--for=leaver"), []shownACL{{"deny"}})
	want(t, "whether a quota is left", strings.Contains(sh.run("quotas"), "leaver"), false)
}

func (s securedCluster) asksForPasswords() {
	create := func(again string, status int) {
		tty := s.as("admin", "").onTerminal("users", "create", "typist")
		for _, step := range [][2]string{{"Password of admin", adminPassword}, {"New password", userPassword}, {"again", again}} {
			tty.await(step[0])
			tty.press(step[1] + "\r")
		}
		screen := tty.wantExit(status)
		wantNoSecret(s.t, screen, adminPassword)
		wantNoSecret(s.t, screen, userPassword)
	}
	create("another", 1)
	create(userPassword, 0)
	s.as("typist", userPassword).run("topics")
}

func (s securedCluster) allowsAnApplication() {
	t := s.t
	s.admin.piping("order\n").run("produce", "orders")
	for _, name := range []string{"invoices.eu", "invoices"} {
		s.admin.run("topics", "create", name)
	}
	needs := flags("--consume=orders", "--group=billing", "--produce=invoices.*", "--transactional-id=billing-*")
	app := s.newUser("app", needs...)

	session, err := kgo.NewGroupTransactSession(append(s.login("app"),
		kgo.SeedBrokers(s.gateway.listener(0)), kgo.ConsumeTopics("orders"), kgo.ConsumerGroup("billing"), kgo.TransactionalID("billing-7"))...)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	fetches := session.PollFetches(ctx)
	must(t, fetches.Err())
	must(t, session.Begin())
	must(t, session.ProduceSync(ctx, &kgo.Record{Topic: "invoices.eu", Value: fetches.Records()[0].Value}).FirstErr())
	committed, err := session.End(ctx, kgo.TryCommit)
	must(t, err)
	session.Close()
	want(t, "whether it committed", committed, true)
	s.admin.wantOutput("order\n", "consume", "invoices.eu")
	app.wantOutput("", "consume", "orders", "--group=billing")

	for _, more := range []string{
		"produce orders", "produce invoices", "consume invoices.eu", "consume orders --group=billing-2", "topics create invoices.us",
		"topics trim orders --before=end --yes", "topics delete invoices.eu --yes", "topics alter orders --partitions=9 --yes",
		"groups delete billing --yes", "acls allow app --consume=*",
	} {
		app.piping("a\n").wantFailure("No ACL allows this", strings.Fields(more)...)
	}
	_, _, err = s.application("app", kgo.TransactionalID("other")).ProducerID(ctx)
	want(t, "whether another transactional id is denied", errors.Is(err, kerr.TransactionalIDAuthorizationFailed), true)

	s.admin.run(append(flags("acls", "revoke", "app", "--yes"), needs...)...)
	s.admin.wantOutput("[]\n", "acls", "--for=app", "--json")
	app.wantFailure("No ACL allows this", "consume", "orders")
}

func (s securedCluster) revokesAndDenies() {
	t, sh := s.t, s.admin
	sh.piping("a\n").run("produce", "logs-web")
	bob := s.newUser("bob", "--consume=logs-*,logs-web", "--produce=logs-web", "--host=127.0.0.0/8")
	sh.run("acls", "allow", "bob", "--group=*", "--dry-run")
	sh.run("acls", "revoke", "bob", "--all", "--dry-run", "--yes")
	sh.run("acls", "deny", "bob", "--consume=*", "--dry-run", "--yes")
	want(t, "the ACLs", len(decoded[[]any](sh, "acls", "--for=User:bob")), 3)
	sh.wantOutput(`[{"principal":"User:bob","permission":"allow","operation":"read","type":"topic","name":"logs-","pattern":"prefixed","host":"127.0.0.0/8"}]`+"\n",
		"acls", "--topic=logs-db", "--json")

	_, note, err := sh.try("acls", "revoke", "bob", "--consume=logs-web", "--produce=logs-web", "--yes")
	must(t, err)
	wantRow(t, note, "User:bob", "allow", "read", "topic", "logs-*", "127.0.0.0/8")
	bob.wantOutput("a\n", "consume", "logs-web")
	bob.piping("b\n").wantFailure("No ACL allows this", "produce", "logs-web")
	sh.wantFailure("no such ACL", "acls", "revoke", "bob", "--consume=logs-web", "--yes")

	sh.run("acls", "deny", "bob", "--consume=logs-web", "--yes")
	sh.run("acls", "revoke", "bob", "--all", "--yes")
	_, note, err = sh.try("acls", "allow", "bob", "--consume=logs-*")
	must(t, err)
	wantText(t, note, "a denial wins", "may join no group")
	bob.wantFailure("No ACL allows this", "consume", "logs-web")
	sh.run("acls", "revoke", "bob", "--deny", "--consume=logs-web", "--yes")
	bob.wantOutput("a\n", "consume", "logs-web")
}

// saysWhatIsMissing runs each command as a user with no ACLs, follows the advice in the refusal, and runs the command again.
func (s securedCluster) saysWhatIsMissing() {
	user := s.newUser("new comer").piping("a\n")
	for _, line := range []string{
		"topics create asked", "produce asked", "consume asked --group=askers", "topics alter asked --config=segment.ms=1d",
		"topics alter asked --partitions=2 --yes", "topics trim asked --before=end --yes", "groups alter askers --unset=share.isolation.level",
		"groups delete askers --yes", "users", "acls allow nobody --group=none", "quotas",
	} {
		_, refusal, _ := user.try(strings.Fields(line)...)
		_, advice, found := strings.Cut(refusal, "\n  silt acls allow ")
		want(s.t, "advice for "+line+" in "+refusal, found, true)
		s.admin.runScript(`"$0" acls allow ` + advice)
		user.run(strings.Fields(line)...)
		s.admin.run("acls", "revoke", "new comer", "--all", "--yes")
	}
	user.wantFailure("--operation describe-configs:cluster", "cluster")
	user.wantFailure("--transactional-id some", "transactions", "abort", "some", "--yes")
}
