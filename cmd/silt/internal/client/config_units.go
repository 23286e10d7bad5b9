package client

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/silt/silt/internal/show"
)

// A unit is a suffix, and how many milliseconds or bytes it stands for.
type unit struct {
	suffix string
	size   int64
}

// Each list goes from the largest unit to the smallest.
var (
	timeUnits = []unit{{"d", 86_400_000}, {"h", 3_600_000}, {"m", 60_000}, {"s", 1000}, {"ms", 1}}
	sizeUnits = []unit{{"TiB", 1 << 40}, {"TB", 1e12}, {"GiB", 1 << 30}, {"GB", 1e9}, {"MiB", 1 << 20}, {"MB", 1e6}, {"KiB", 1 << 10}, {"kB", 1000}, {"B", 1}}
)

// exactly writes an amount in the largest unit that divides it.
func exactly(amount int64, units []unit) string {
	u := units[slices.IndexFunc(units, func(u unit) bool { return amount%u.size == 0 && (amount != 0 || u.size == 1) })]
	return strconv.FormatInt(amount/u.size, 10) + u.suffix
}

// Kafka's configs say their unit in their names.
func isTime(config string) bool { return strings.HasSuffix(config, ".ms") }
func isSize(config string) bool { return strings.HasSuffix(config, ".bytes") }

// isRetention reports whether a config limits what a topic keeps. For those, -1 means no limit.
func isRetention(config string) bool { return config == "retention.ms" || config == "retention.bytes" }

// plainConfigs returns configs as a broker takes them: without spaces around, and with times in milliseconds and sizes in bytes.
func plainConfigs(typed map[string]string) (map[string]string, error) {
	plain := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(typed)) {
		name := strings.TrimSpace(key)
		value, err := plainValue(name, strings.TrimSpace(typed[key]))
		if err != nil {
			return nil, fmt.Errorf("--config %s: %w", name, err)
		}
		plain[name] = value
	}
	return plain, nil
}

func plainValue(config, value string) (string, error) {
	_, notNumber := strconv.ParseInt(value, 10, 64)
	switch word := strings.ToLower(value); {
	case notNumber == nil, !isTime(config) && !isSize(config):
		return value, nil
	case strings.Contains(value, "="):
		return "", errors.New("put a semicolon between two configs, or give --config twice")
	case isRetention(config) && (word == "unlimited" || word == "forever"):
		return "-1", nil
	case isSize(config):
		size, err := show.ParseSize(value)
		return strconv.FormatInt(size, 10), err
	}
	d, err := show.ParseDuration(value)
	if err == nil && (d < 0 || d%time.Millisecond != 0) {
		err = fmt.Errorf("%q is negative, or not a whole number of milliseconds", value)
	}
	return strconv.FormatInt(d.Milliseconds(), 10), err
}

// readableValue is the opposite of plainValue.
func readableValue(config, value string) string {
	n, err := strconv.ParseInt(value, 10, 64)
	switch {
	case err == nil && n < 0 && isRetention(config):
		return "unlimited"
	case err != nil, n < 0, n == math.MaxInt64:
		return value
	case isTime(config):
		return exactly(n, timeUnits)
	case isSize(config):
		return exactly(n, sizeUnits)
	}
	return value
}
