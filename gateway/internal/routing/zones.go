package routing

import (
	"fmt"
	"regexp"
	"strings"
)

const zoneKey = "silt_zone="

var zoneName = regexp.MustCompile(`^[a-z0-9._-]{0,63}$`)

// ParseZone returns a zone's name in the form in which names are compared.
func ParseZone(s string) (string, error) {
	zone := strings.ToLower(strings.TrimSpace(s))
	if !zoneName.MatchString(zone) {
		return "", fmt.Errorf("%q is not up to 63 letters, digits, dots, dashes and underscores", s)
	}
	return zone, nil
}

// ZoneOf returns the zone that a client id names after "silt_zone=", or "" if it names no zone that has a gateway. Kafka Streams
// and other libraries append to the id that they are given, so the zone's name may be followed by a dash or any other character
// but a letter or digit. The longest name that matches wins.
func (r *Routes) ZoneOf(clientID string) (zone string) {
	if len(r.zones) == 0 {
		return ""
	}
	_, named, _ := strings.Cut(strings.ToLower(clientID), zoneKey)
	named = strings.TrimSpace(named)
	for known := range r.zones {
		rest, found := strings.CutPrefix(named, known)
		if found && len(known) > len(zone) && (rest == "" || !isAlphanumeric(rest[0])) {
			zone = known
		}
	}
	return zone
}

func isAlphanumeric(b byte) bool { return 'a' <= b && b <= 'z' || '0' <= b && b <= '9' }
