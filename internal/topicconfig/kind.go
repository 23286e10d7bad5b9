package topicconfig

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

// kind is a set of valid values. None admits free text, which keeps NUL and broken UTF-8 out of Postgres.
type kind struct {
	configType kmsg.ConfigType
	parse      func(trimmed string) (normal string, err error)
}

func (k kind) normalize(value string) (string, error) {
	if len(value) > maxValueBytes {
		return "", errTooLong
	}
	return k.parse(trim(value))
}

// except takes one value, in normal form, out of a kind.
func (k kind) except(refused, reason string) kind {
	return kind{k.configType, func(value string) (string, error) {
		normal, err := k.parse(value)
		if err == nil && normal == refused {
			return "", errors.New(reason)
		}
		return normal, err
	}}
}

// trim drops what Java does: spaces and control characters.
func trim(value string) string {
	return strings.TrimFunc(value, func(r rune) bool { return r <= ' ' })
}

func splitList(value string) []string {
	if trim(value) == "" {
		return nil
	}
	items := strings.Split(value, ",")
	for i, item := range items {
		items[i] = trim(item)
	}
	return items
}

func intBetween(least, most int64) kind { return integer(kmsg.ConfigTypeInt, least, most) }
func intFrom(least int64) kind          { return integer(kmsg.ConfigTypeInt, least, math.MaxInt32) }
func longFrom(least int64) kind         { return integer(kmsg.ConfigTypeLong, least, math.MaxInt64) }

func integer(configType kmsg.ConfigType, least, most int64) kind {
	return kind{configType, func(value string) (string, error) {
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || n < least || n > most {
			return "", fmt.Errorf("it must be a whole number from %d to %d", least, most)
		}
		return strconv.FormatInt(n, 10), nil
	}}
}

var boolean = kind{kmsg.ConfigTypeBoolean, func(value string) (string, error) {
	return oneOf("true", "false").parse(strings.ToLower(value))
}}

func oneOf(choices ...string) kind {
	return kind{kmsg.ConfigTypeString, func(value string) (string, error) {
		if !slices.Contains(choices, value) {
			return "", fmt.Errorf("it must be one of: %s", strings.Join(choices, ", "))
		}
		return value, nil
	}}
}

// someOf is a list, possibly empty, that keeps its order and drops repeats.
func someOf(choices ...string) kind {
	return kind{kmsg.ConfigTypeList, func(value string) (string, error) {
		var chosen []string
		for _, item := range splitList(value) {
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

var replicaPattern = regexp.MustCompile(`^(\d+:\d+)?$`)

var replicaList = kind{kmsg.ConfigTypeList, func(value string) (string, error) {
	items := splitList(value)
	for _, item := range items {
		if value != "*" && !replicaPattern.MatchString(item) {
			return "", errors.New("it must be * or a list of PARTITION:BROKER")
		}
	}
	return strings.Join(items, ","), nil
}}

var ratio = kind{kmsg.ConfigTypeDouble, func(value string) (string, error) {
	f, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(f) || f < 0 || f > 1 {
		return "", errors.New("it must be a number from 0 to 1")
	}
	return formatRatio(f), nil
}}

// formatRatio prints as Java does (1.0, 0.001, 1.0E-4), so that tools which compare clusters see no drift.
func formatRatio(f float64) string {
	if f == 0 || f >= 0.001 {
		return withPoint(strconv.FormatFloat(f, 'f', -1, 64))
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(f, 'e', -1, 64), "e-")
	return withPoint(digits) + "E-" + strings.TrimLeft(exponent, "0")
}

func withPoint(digits string) string {
	if strings.Contains(digits, ".") {
		return digits
	}
	return digits + ".0"
}
