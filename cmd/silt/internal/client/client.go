// Package client holds the commands that are Kafka clients, such as silt topics, silt consume and silt acls. They work with any Kafka
// cluster.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/cmd/silt/internal/client/lines"
	"github.com/silt/silt/cmd/silt/internal/client/registry"
)

// clientFlags are shared by the commands of this package.
type clientFlags struct {
	Connection connectionFlags `embed:"" group:"Connection"`
}

// A kafka is a connection to a cluster that has answered. Its client is never closed, and lasts as long as the process.
type kafka struct {
	options []kgo.Opt
	client  *kgo.Client
	admin   *kadm.Client
}

// ProvideKafka connects to the cluster. Kong calls it to get the argument for any Run method that takes a *kafka.
func (f *clientFlags) ProvideKafka(ctx context.Context) (*kafka, error) {
	client, options, err := f.Connection.endpoint().connect(ctx)
	if err != nil {
		return nil, err
	}
	// A connection that closes early can mean a wrong login, so the client does not retry it by default. This login has worked, so
	// from now on it means that a gateway is stopping, and later clients should retry.
	return &kafka{append(options, kgo.AlwaysRetryEOF()), client, kadm.NewClient(client)}, nil
}

// A refusal is a broker's error code. It prints as the broker's own message, if there was one.
type refusal struct {
	code    error
	message string
}

func (r refusal) Error() string { return cmp.Or(r.message, r.code.Error()) }
func (r refusal) Unwrap() error { return r.code }

// refused returns the refusal that a response's code and message stand for, or nil.
func refused(code int16, message *string) error {
	if err := kerr.ErrorForCode(code); err != nil {
		return refusal{err, orEmpty(message)}
	}
	return nil
}

// failedTo says what an error was about. It returns nil for nil.
func failedTo(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}

// Denied reports whether err says that no ACL allows the request.
func Denied(err error) bool {
	codes := []error{kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed}
	return registry.Denied(err) || slices.ContainsFunc(codes, func(code error) bool { return errors.Is(err, code) })
}

// formatFlags are those that silt produce and silt consume share.
type formatFlags struct {
	KeySeparator string `xor:"format,key" placeholder:"TEXT" help:"A line is the key, this text and the value. \\t stands for a tab."`
	JSON         bool   `name:"json" xor:"format" help:"A line is a JSON object with the whole record, binary and null values included."`
}

func (f formatFlags) format() lines.Format {
	return lines.Format{JSON: f.JSON, KeySeparator: strings.ReplaceAll(f.KeySeparator, `\t`, "\t")}
}
