package cli

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"os"
	"strconv"
	"strings"
)

// Produce is the subcommand that writes its input, and exits once its library has sent all of it.
// Each line is a partition, a tab and a value. With a transactional id, an empty line commits,
// and the line "abort" aborts once the transaction's records are written.
type Produce struct {
	Target
	TransactionalID string `help:"Write in transactions."`
	Codec           string `default:"none" enum:"none,gzip,snappy,lz4,zstd" help:"How to compress."`
	// These two are for sarama, kafka-go, KafkaJS and aiokafka. The tests log the others in through their own settings.
	CA       []byte `type:"filecontent" and:"login" help:"Use TLS, and trust this PEM file."`
	Password string `and:"login" help:"Log in as admin with PLAIN."`
}

// TLS returns nil without --ca.
func (p Produce) TLS() *tls.Config {
	if len(p.CA) == 0 {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(p.CA)
	return &tls.Config{RootCAs: roots}
}

// Follow does what each line of the input says.
func (p Produce) Follow(send func(partition int32, value []byte) error, end func(commit bool) error) error {
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		var err error
		if field, value, isRecord := strings.Cut(lines.Text(), "\t"); isRecord {
			var partition int64
			if partition, err = strconv.ParseInt(field, 10, 32); err == nil {
				err = send(int32(partition), []byte(value))
			}
		} else if p.TransactionalID != "" {
			err = end(field != "abort")
		}
		if err != nil {
			return err
		}
	}
	return lines.Err()
}
