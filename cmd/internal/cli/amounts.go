package cli

import (
	"reflect"
	"time"

	"github.com/alecthomas/kong"

	"github.com/silt/silt/internal/show"
)

// A ByteSize is a number of bytes, with or without a unit such as MiB.
type ByteSize int64

// UnmarshalText parses a flag's value.
func (b *ByteSize) UnmarshalText(text []byte) error {
	n, err := show.ParseSize(string(text))
	*b = ByteSize(n)
	return err
}

// Durations makes kong read every time.Duration with [show.ParseDuration], so that any such flag takes 7d.
func Durations() kong.Option {
	return kong.TypeMapper(reflect.TypeFor[time.Duration](), kong.MapperFunc(func(ctx *kong.DecodeContext, target reflect.Value) error {
		token, err := ctx.Scan.PopValue("duration")
		if err != nil {
			return err
		}
		d, err := show.ParseDuration(token.String())
		target.SetInt(int64(d))
		return err
	}))
}
