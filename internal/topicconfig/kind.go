package topicconfig

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/configdef"
)

var replicaList = configdef.Matching(kmsg.ConfigTypeList, `\*|(\d+:\d+)?(,(\d+:\d+)?)*`, "* or a list of PARTITION:BROKER")

var ratio = configdef.Kind{Type: kmsg.ConfigTypeDouble, Parse: func(value string) (string, error) {
	f, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(f) || f < 0 || f > 1 {
		return "", errors.New("it must be a number from 0 to 1")
	}
	return formatRatio(f), nil
}}

// formatRatio prints as Java does (1.0, 0.001, 1.0E-4), so that tools which compare clusters see no difference.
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
