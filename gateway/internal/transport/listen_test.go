package transport

import (
	"os"
	"testing"
)

func TestAdvertisedAddressIsOneThatAClientCanDial(t *testing.T) {
	host, err := os.Hostname()
	check(t, err)
	for typed, want := range map[string]string{
		"127.0.0.1:0":                     "127.0.0.1:1234",
		"PLAINTEXT://kafka.test:9092\r\n": "kafka.test:9092",
		"[::1]:9092":                      "[::1]:9092",
		":9092":                           host + ":9092",
		"0.0.0.0:0":                       host + ":1234",
		"kafka.test":                      "",
		"kafka.test:http":                 "",
		"SASL_SSL://kafka.test:9093":      "kafka.test:9093",
		"http://kafka.test:9093":          "",
	} {
		if got, err := advertisedAddress(typed, 1234); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q and error %v, want %q", typed, got, err, want)
		}
	}
}
