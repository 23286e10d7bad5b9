//go:build compat

package compat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/groupadmin"
)

// fillQueue creates a topic with the numbers from 0, and has the share group of the same name begin at its start.
func (b *toolbox) fillQueue(name string, records int) *kadm.Client {
	b.t.Helper()
	admin := kadm.NewClient(b.fill(name, records))
	b.use("ConfigCommand", "--alter --entity-type groups --entity-name "+name+" --add-config share.auto.offset.reset=earliest")
	return admin
}

func testShareGroups(t *testing.T, b *toolbox) {
	groups := func(line string) string { return b.use("consumer.group.ShareGroupCommand", line) }
	b.fillQueue("chores", 3)
	wantSame(t, b.tool(b.gateways[1], "consumer.ConsoleShareConsumer", "--topic", "chores", "--group", "chores", "--max-messages", "3"), "0\n1\n2\n")
	wantText(t, groups("--list --state"), "chores Empty")
	wantText(t, b.use("GroupsCommand", "--list --share"), "chores Share share")
	wantMatch(t, groups("--describe --group chores"), `START-OFFSET LAG chores chores 0 \d 0$`)

	const reset = "--reset-offsets --group chores --topic chores --to-offset 1 --execute"
	wantText(t, groups(reset), "NEW-OFFSET chores chores 0 1")
	wantText(t, groups("--describe --group chores"), "chores chores 0 1 2")
	member := b.connect(b.gateways, kgo.ShareGroup("chores"), kgo.ConsumeTopics("chores"), kgo.ClientID("sweeper"))
	wantSame(t, valueLines(member.PollRecords(b.ctx, 1).Records()), "1\n")
	wantMatch(t, groups("--describe --group chores --members"), `sweeper .*chores:0`)
	wantMatch(t, groups("--describe --group chores --state"), `Stable 1$`)
	b.wantRefusal("consumer.group.ShareGroupCommand", reset, "not empty")
	member.Close()

	wantText(t, groups("--delete-offsets --group chores --topic chores"), "chores Successful")
	wantText(t, groups("--delete --group chores"), "was successful")
	if listed := groups("--list"); strings.Contains(listed, "chores") {
		t.Errorf("the deleted group is still listed: %s", listed)
	}
}

func testVerifiableShareConsumer(t *testing.T, b *toolbox) {
	const records = 30
	admin := b.fillQueue("checked", records)
	// The tool counts a renewed record again when it gets it back, and every third record is renewed before it is accepted.
	events := b.tool(b.gateways[0], "VerifiableShareConsumer", "--topic", "checked", "--group-id", "checked",
		"--acknowledgement-mode", "sync", "--ack-pattern", "accept,reject,renew", "--max-messages", fmt.Sprint(records+records/3))
	wantText(t, events, `"name":"offsets_acknowledged"`, `"success":true`, `"name":"shutdown_complete"`)
	if strings.Contains(events, `"success":false`) {
		t.Errorf("an acknowledgement failed:\n%s", events)
	}
	must(t, groupadmin.CheckDrained(b.ctx, admin, "checked", "checked"))
}

func testSharePerformance(t *testing.T, b *toolbox) {
	const records = 5000
	admin := b.fillQueue("timed-jobs", records)
	line := fmt.Sprintf("--topic timed-jobs --group timed-jobs --num-records %d --timeout %d", records, waitTimeout.Milliseconds())
	wantText(t, b.use("ShareConsumerPerformance", line), fmt.Sprintf(", %d, ", records))
	must(t, groupadmin.CheckDrained(b.ctx, admin, "timed-jobs", "timed-jobs"))
}
