package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/cmd/silt/internal/lines"
	"github.com/silt/silt/internal/show"
)

// clientFlags are shared by topics, produce, consume and groups.
type clientFlags struct {
	Connection connectionFlags `embed:"" group:"Connection"`
}

// A kafka is a cluster that has answered. Its client lasts as long as the process.
type kafka struct {
	options []kgo.Opt
	client  *kgo.Client
	admin   *kadm.Client
}

// ProvideKafka is called by kong, for a Run that takes a *kafka.
func (f *clientFlags) ProvideKafka(ctx context.Context) (*kafka, error) {
	options, err := f.Connection.options()
	if err != nil {
		return nil, err
	}
	client, err := connect(ctx, options)
	if err != nil {
		return nil, err
	}
	// The login is now known to be right, so a connection that closes early is a gateway that is going.
	return &kafka{append(options, kgo.AlwaysRetryEOF()), client, kadm.NewClient(client)}, nil
}

// A refusal is an error code in the broker's own words, if it gave any.
type refusal struct {
	code    error
	message string
}

func (r refusal) Error() string { return cmp.Or(r.message, r.code.Error()) }
func (r refusal) Unwrap() error { return r.code }

func denied(err error) bool {
	codes := []error{kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed}
	return slices.ContainsFunc(codes, func(code error) bool { return errors.Is(err, code) })
}

type jsonFlag struct {
	JSON bool `name:"json" help:"Print JSON."`
}

func (f jsonFlag) print(result any, tables ...*show.Table) error {
	if f.JSON {
		return show.JSON(os.Stdout, result)
	}
	for i, table := range tables {
		if i > 0 {
			fmt.Println()
		}
		if err := table.Print(os.Stdout); err != nil {
			return err
		}
	}
	return nil
}

// formatFlags are those that silt produce and silt consume share.
type formatFlags struct {
	KeySeparator string `xor:"format,key" placeholder:"TEXT" help:"A line is the key, this text and the value. \\t stands for a tab."`
	JSON         bool   `name:"json" xor:"format" help:"A line is a JSON object with the whole record, binary and null values included."`
}

func (f formatFlags) format() lines.Format {
	return lines.Format{JSON: f.JSON, KeySeparator: strings.ReplaceAll(f.KeySeparator, `\t`, "\t")}
}
