package conformance

import (
	"bytes"
	"encoding/binary"
	"math"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

// A C client sends the bytes that it is given, such as these in Latin-1. Kafka decodes them as UTF-8.
const (
	latin1  = "caf\xe9"
	decoded = "caf\uFFFD"
)

func TestAGroupIDThatIsNotUTF8IsDecoded(t *testing.T) {
	t.Parallel()
	c, prefix := connect(t), newGroup(t)
	p := c.newPartition()
	wantCode(t, c.commitTo(prefix+latin1, p.at(1).noting(latin1)), noError)
	c.wantListed(prefix+decoded, "", "Empty", "classic")
	c.wantNoGroup(prefix + latin1)
	want(t, "the described id", c.describeGroup(prefix+latin1).Group, prefix+decoded)
	for _, id := range list(latin1, decoded, "caf\xe8") {
		fetched := only(t, ask(c, offsetFetchRequest(offsetQuery(prefix+id, p))).Groups)
		want(t, "the fetched id", fetched.Group, prefix+decoded)
		committed := only(t, only(t, fetched.Topics).Partitions)
		want(t, "offset", committed.Offset, 1)
		want(t, "metadata", committed.Metadata, new(decoded))
	}
	wantCode(t, c.deleteGroup(prefix+decoded), noError)
}

// franz-go looks for the key that it sent, so it can use such a group only by its decoded id.
func TestFindCoordinatorAnswersWithTheDecodedKey(t *testing.T) {
	t.Parallel()
	c, prefix := connect(t), newGroup(t)
	found := only(t, ask(c, &kmsg.FindCoordinatorRequest{CoordinatorKeys: list(prefix + latin1)}).Coordinators)
	want(t, "the key", found.Key, prefix+decoded)
}

func TestEachMalformedSequenceBecomesOneReplacementCharacter(t *testing.T) {
	t.Parallel()
	c, group := connect(t), newGroup(t)
	p := c.newPartition()
	for sent, served := range map[string]string{
		"é€😀\x00\uFEFF":            "é€😀\x00\uFEFF",
		"\xe9\xe9a\x80\xbf":        "??a??",
		"\xe2\x82a\xe2\x82":        "?a?",
		"\xf0\x9f\x98a\xf0\x9f":    "?a?",
		"\xc0\xaf\xe0\x80\xaf":     "?????",
		"\xf0\x80\x80\xaf":         "????",
		"\xf4\x90\x80\x80\xff":     "?????",
		"\xed\xa0\xbd\xed\xb8\x80": "??", // A surrogate pair, with each half encoded by itself.
		"\xed\xa0a\xed\xa0":        "?a?",
	} {
		wantCode(t, c.commitTo(group, p.at(1).noting(sent)), noError)
		want(t, "metadata", c.committed(group, p).Metadata, new(strings.ReplaceAll(served, "?", "\uFFFD")))
	}
}

func TestAMembersStringsAreDecoded(t *testing.T) {
	t.Parallel()
	m := newMember(t, newGroup(t))
	m.conn.ClientID, m.InstanceID = latin1, new(latin1)
	m.ProtocolType, m.Protocols = latin1, offer(nil, latin1)
	wantCode(t, m.lead().heartbeat(), noError)
	described := m.describeGroup(m.Group)
	shown := only(t, described.Members)
	want(t, "strings", list(described.ProtocolType, described.Protocol, shown.ClientID, *shown.InstanceID, shown.MemberID[:len(decoded)]),
		list(decoded, decoded, decoded, decoded, decoded))
}

func TestOtherNamesAreDecoded(t *testing.T) {
	t.Parallel()
	c, name := connect(t), newTransactionalID(t)
	c.wantRefusal("InitProducerId", noError, func() int16 {
		req := kmsg.NewPtrInitProducerIDRequest()
		req.TransactionalID, req.TransactionTimeoutMillis = new(name+latin1), 60_000
		return ask(c, req).ErrorCode
	})
	want(t, "the transaction's state", c.describeTransaction(name+decoded).State, "Empty")

	wantCode(t, c.alterQuota(quota("client-id="+name+latin1, limit("producer_byte_rate", 1000))), noError)
	want(t, "quotas", len(c.quotas(true, exactly("client-id", name+decoded))), 1)

	want(t, "the refused topic", c.create(topicSpec(latin1, 1)).Topic, decoded)
}

func TestOffsetMetadataIsMeasuredInUTF16(t *testing.T) {
	t.Parallel()
	c, group := connect(t), newGroup(t)
	p := c.newPartition()
	for unit, most := range map[string]int{"é": 4096, "€": 4096, "\xe9": 4096, "😀": 2048} {
		longest := strings.Repeat(unit, most)
		wantAnswer(t, "the most of "+unit, c.commitTo(group, p.at(1).noting(longest)), noError)
		wantAnswer(t, "more", c.commitTo(group, p.at(1).noting(longest+"x")), kerr.OffsetMetadataTooLarge)
	}
}

func TestAStringOfMoreThan32767BytesClosesTheConnection(t *testing.T) {
	t.Parallel()
	c, longest := connect(t), strings.Repeat("x", math.MaxInt16)
	wantCode(t, ask(c, &kmsg.ListGroupsRequest{StatesFilter: list(longest)}).ErrorCode, noError)

	// kmsg does not encode a longer string, so the frame is edited. A string's prefix is its length plus one.
	frame := wire.Frame(&kmsg.ListGroupsRequest{Version: 5, StatesFilter: list(longest)}, 1, "test")[4:]
	prefix, longer := binary.AppendUvarint(nil, math.MaxInt16+1), binary.AppendUvarint(nil, math.MaxInt16+2)
	must(t, c.conn.Write(wire.Sized(bytes.Replace(frame, prefix, append(longer, 'x'), 1))))
	c.wantClosed()
}

// Each of these bytes becomes three. Old versions of ListGroups and DescribeGroups could not hold the result.
func TestAMemberIsRefusedAStringThatIsTooLongOnceDecoded(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("\xe9", math.MaxInt16/3+1)
	named, typed := newMember(t, newGroup(t)), newMember(t, newGroup(t))
	named.conn.ClientID = long
	named.pin(kmsg.JoinGroup, 3)
	wantCode(t, named.tryJoin().ErrorCode, kerr.UnknownServerError)
	if !broker.isKafka { // On Kafka this could spoil the lists of groups that other cases ask for.
		typed.ProtocolType = long
		typed.pin(kmsg.JoinGroup, 3)
		wantCode(t, typed.tryJoin().ErrorCode, kerr.UnknownServerError)
		typed.wantNoGroup(typed.Group)
	}
}
