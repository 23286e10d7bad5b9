package configdef

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxValueBytes is the longest string that every version of DescribeConfigs can carry.
const maxValueBytes = math.MaxInt16

var errTooLong = fmt.Errorf("it is longer than %d bytes", maxValueBytes)

// Kind is a set of valid values. Every kind admits only printable ASCII, which keeps NUL and broken UTF-8 out of Postgres.
type Kind struct {
	Type  kmsg.ConfigType
	Parse func(trimmed string) (normal string, err error)
}

func (k Kind) normalize(value string) (string, error) {
	if len(value) > maxValueBytes {
		return "", errTooLong
	}
	return k.Parse(trim(value))
}

// Except returns a kind that accepts the same values as k, except for one. refused must be in normal form.
func (k Kind) Except(refused, reason string) Kind {
	return Kind{k.Type, func(value string) (string, error) {
		normal, err := k.Parse(value)
		if err == nil && normal == refused {
			return "", errors.New(reason)
		}
		return normal, err
	}}
}

// trim removes what Java's String.trim does: spaces and control characters at both ends.
func trim(value string) string {
	return strings.TrimFunc(value, func(r rune) bool { return r <= ' ' })
}

// SplitList returns the trimmed items of a list.
func SplitList(value string) []string {
	if trim(value) == "" {
		return nil
	}
	items := strings.Split(value, ",")
	for i, item := range items {
		items[i] = trim(item)
	}
	return items
}

// IntBetween is a 32-bit number from least to most.
func IntBetween(least, most int64) Kind { return integer(kmsg.ConfigTypeInt, least, most) }

// IntFrom is a 32-bit number with a lower bound.
func IntFrom(least int64) Kind { return integer(kmsg.ConfigTypeInt, least, math.MaxInt32) }

// LongFrom is a 64-bit number with a lower bound.
func LongFrom(least int64) Kind { return integer(kmsg.ConfigTypeLong, least, math.MaxInt64) }

func integer(configType kmsg.ConfigType, least, most int64) Kind {
	return Kind{configType, func(value string) (string, error) {
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || n < least || n > most {
			return "", fmt.Errorf("it must be a whole number from %d to %d", least, most)
		}
		return strconv.FormatInt(n, 10), nil
	}}
}

// Boolean is true or false, in upper or lower case.
var Boolean = Kind{kmsg.ConfigTypeBoolean, func(value string) (string, error) {
	return OneOf("true", "false").Parse(strings.ToLower(value))
}}

// OneOf is one of the choices. Upper and lower case must match.
func OneOf(choices ...string) Kind {
	return Kind{kmsg.ConfigTypeString, func(value string) (string, error) {
		if !slices.Contains(choices, value) {
			return "", fmt.Errorf("it must be one of: %s", strings.Join(choices, ", "))
		}
		return value, nil
	}}
}

// SomeOf is a list, possibly empty, that keeps its order and drops repeats.
func SomeOf(choices ...string) Kind {
	return Kind{kmsg.ConfigTypeList, func(value string) (string, error) {
		var chosen []string
		for _, item := range SplitList(value) {
			if !slices.Contains(choices, item) {
				return "", fmt.Errorf("each item must be one of: %s", strings.Join(choices, ", "))
			}
			if !slices.Contains(chosen, item) {
				chosen = append(chosen, item)
			}
		}
		return strings.Join(chosen, ","), nil
	}}
}

// Matching is a text or a list that fits a pattern. The rule says in words what the pattern demands.
func Matching(configType kmsg.ConfigType, pattern, rule string) Kind {
	whole := regexp.MustCompile("^(?:" + pattern + ")$")
	return Kind{configType, func(value string) (string, error) {
		if configType == kmsg.ConfigTypeList {
			value = strings.Join(SplitList(value), ",")
		}
		if !whole.MatchString(value) {
			return "", errors.New("it must be " + rule)
		}
		return value, nil
	}}
}
