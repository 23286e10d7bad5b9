package schema

import "strings"

// TopicOf returns the topic whose ACLs govern a subject. That topic need not exist.
func TopicOf(subject string) string {
	for _, suffix := range []string{"-key", "-value"} {
		if topic, found := strings.CutSuffix(subject, suffix); found {
			return topic
		}
	}
	return subject
}
