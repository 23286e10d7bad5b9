package client

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/cmd/silt/internal/client/acl"
	"github.com/silt/silt/internal/schema"
)

// Advice returns what to tell a user whom ACLs have denied a command: all that the command needs, as the command line that allows it.
// A broker's refusal names at most the first thing that is missing.
func Advice(command *kong.Context) string {
	var user string
	for _, flag := range command.Flags() {
		if flag.Name == "user" {
			user = flag.Target.String()
		}
	}
	rights := needs(command.Selected().Target.Addr().Interface())
	if len(rights) == 0 {
		return "No ACL allows this. Add one with silt acls allow, or log in as another --user."
	}
	grant := "silt acls allow " + shellWord(cmp.Or(user, "USER"))
	for _, right := range rights {
		flag, value := "--operation", right.String()
		if short, ok := shortFlags[acl.On(right.Operation, right.Type, "")]; ok {
			flag, value = short, right.Name
		}
		grant += " " + flag + " " + shellWord(value)
	}
	return "No ACL allows this, or one denies it. An administrator can allow all that the command needs with:\n  " + grant
}

// shortFlags are the flags of silt acls allow that stand for one operation.
var shortFlags = map[acl.Right]string{
	acl.On(kmsg.ACLOperationRead, acl.Topic, ""):        "--consume",
	acl.On(kmsg.ACLOperationWrite, acl.Topic, ""):       "--produce",
	acl.On(kmsg.ACLOperationRead, acl.Group, ""):        "--group",
	acl.On(kmsg.ACLOperationWrite, acl.Transaction, ""): "--transactional-id",
}

var plainWord = regexp.MustCompile(`^[\w.:@/=,+-]+$`)

// shellWord quotes text, unless a shell would take it as it is.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

const (
	opRead            = kmsg.ACLOperationRead
	opWrite           = kmsg.ACLOperationWrite
	opCreate          = kmsg.ACLOperationCreate
	opDelete          = kmsg.ACLOperationDelete
	opAlter           = kmsg.ACLOperationAlter
	opDescribe        = kmsg.ACLOperationDescribe
	opDescribeConfigs = kmsg.ACLOperationDescribeConfigs
	opAlterConfigs    = kmsg.ACLOperationAlterConfigs
)

// A rightsList collects the rights that a command needs.
type rightsList []acl.Right

// on adds operations on a resource. A nil name is a flag that was not given, and adds nothing.
func (l rightsList) on(kind kmsg.ACLResourceType, name *string, ops ...kmsg.ACLOperation) rightsList {
	if name != nil {
		for _, op := range ops {
			l = append(l, acl.On(op, kind, *name))
		}
	}
	return l
}

func needs(command any) rightsList {
	return slices.Concat(topicNeeds(command), groupNeeds(command), schemaNeeds(command), otherNeeds(command))
}

func topicNeeds(command any) (l rightsList) {
	switch c := command.(type) {
	case *ProduceCommand:
		return l.on(acl.Topic, &c.Topic, opWrite)
	case *ConsumeCommand:
		return l.on(acl.Topic, &c.Topic, opRead).on(acl.Group, cmp.Or(c.Group, c.ShareGroup), opRead)
	case *createTopicCommand:
		return l.on(acl.Topic, &c.Topic, opCreate).on(acl.Topic, c.Like, opDescribe, opDescribeConfigs)
	case *describeTopicCommand:
		return l.on(acl.Topic, &c.Topic, opDescribe)
	case *topicConfigsCommand:
		return l.on(acl.Topic, &c.Topic, opDescribeConfigs)
	case *growTopicCommand:
		return l.on(acl.Topic, &c.Topic, opAlter)
	case *trimTopicCommand:
		return l.on(acl.Topic, &c.Topic, opDelete)
	case *deleteTopicCommand:
		return l.on(acl.Topic, &c.Topic, opDelete)
	case *alterTopicCommand:
		if c.given() {
			l = l.on(acl.Topic, &c.Topic, opAlterConfigs)
		}
		if c.Partitions != nil {
			return l.on(acl.Topic, &c.Topic, opAlter)
		}
		return l.on(acl.Topic, &c.Topic, opDescribe)
	}
	return nil
}

func groupNeeds(command any) (l rightsList) {
	switch c := command.(type) {
	case *lagCommand:
		return l.on(acl.Group, &c.Group, opDescribe)
	case *resetCommand:
		return l.on(acl.Group, &c.Group, opRead).on(acl.Topic, cmp.Or(c.Topic, new("TOPIC")), opRead)
	case *groupConfigsCommand:
		return l.on(acl.Group, &c.Group, opDescribeConfigs)
	case *alterGroupCommand:
		return l.on(acl.Group, &c.Group, opAlterConfigs)
	case *deleteGroupCommand:
		return l.on(acl.Group, &c.Group, opDelete).on(acl.Topic, c.Topic, opRead)
	}
	return nil
}

// schemaNeeds follows the registry's rule that a subject has the ACLs of the topic that it is named after.
func schemaNeeds(command any) (l rightsList) {
	switch c := command.(type) {
	case *ProduceCommand:
		for _, subject := range []subjectName{c.Schema, c.KeySchema} {
			if name := subject.topic(); name != nil && *name != c.Topic {
				l = l.on(acl.Topic, name, opRead)
			}
		}
	case *describeSubjectCommand:
		return l.on(acl.Topic, c.Subject.topic(), opRead)
	case *showSchemaCommand:
		return l.on(acl.Topic, c.Subject.topic(), opRead)
	case *checkSchemaCommand:
		return c.needs(opRead)
	case *registerSchemaCommand:
		return c.needs(opWrite)
	case *deleteSchemaCommand:
		return l.on(acl.Topic, c.Subject.topic(), opRead, opDelete)
	case *alterSubjectCommand:
		l = l.on(acl.Topic, c.Subject.topic(), opAlterConfigs)
		if c.Global || c.Mode != "" {
			return append(l, acl.OnCluster(opAlterConfigs))
		}
	case *importSchemasCommand:
		return append(l.on(acl.Topic, new(acl.Anyone), opWrite, opDelete, opAlterConfigs), acl.OnCluster(opAlterConfigs))
	}
	return l
}

func (f candidateFlags) needs(op kmsg.ACLOperation) (l rightsList) {
	l = l.on(acl.Topic, f.Subject.topic(), op)
	for _, ref := range f.Reference {
		l = l.on(acl.Topic, subjectName(ref.Subject).topic(), opRead)
	}
	return l
}

// topic returns nil for a subject that was not given.
func (s subjectName) topic() *string {
	if s == "" {
		return nil
	}
	return new(schema.TopicOf(string(s)))
}

func otherNeeds(command any) (l rightsList) {
	switch c := command.(type) {
	case *describeTransactionCommand:
		return l.on(acl.Transaction, &c.ID, opDescribe)
	case *abortTransactionCommand:
		return l.on(acl.Transaction, &c.ID, opWrite)
	case *listUsersCommand, *listACLsCommand, *clusterTopCommand:
		return rightsList{acl.OnCluster(opDescribe)}
	case *deleteUserCommand:
		if c.KeepAccess {
			return rightsList{acl.OnCluster(opAlter)}
		}
		return rightsList{acl.OnCluster(opAlter), acl.OnCluster(opAlterConfigs)}
	case *createUserCommand, *changePasswordCommand, *allowCommand, *denyCommand, *revokeCommand:
		return rightsList{acl.OnCluster(opAlter)}
	case *listQuotasCommand, *clusterStatusCommand:
		return rightsList{acl.OnCluster(opDescribeConfigs)}
	case *setQuotaCommand, *deleteQuotaCommand:
		return rightsList{acl.OnCluster(opAlterConfigs)}
	}
	return nil
}
