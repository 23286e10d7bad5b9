package topicconfig

import (
	"fmt"
	"regexp"
	"strings"
)

// OffsetsTopic is the name of a topic that exists because tools expect it. It stays empty.
const OffsetsTopic = "__consumer_offsets"

var legalName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// CheckName returns an error for a name that Kafka does not allow a topic to have.
func CheckName(name string) error {
	if !legalName.MatchString(name) || name == "." || name == ".." {
		return fmt.Errorf("a topic's name is 1 to 249 of a-z, A-Z, 0-9, '.', '_' and '-', and not '.' or '..'; %.300q is not", name)
	}
	return nil
}

// NameKey returns the same key for names that collide, which are those that differ only in dots and underscores.
func NameKey(name string) string { return strings.ReplaceAll(name, ".", "_") }
