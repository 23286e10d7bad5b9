package mirroring

import (
	"time"

	"github.com/silt/silt/cmd/internal/cli"
)

type promoteCommand struct {
	Topics []string `arg:"" name:"topic" help:"The mirrored topics. Name all of an application's topics together."`
	cli.PostgresFlag
	Force   bool          `env:"-" help:"Do not wait for the source, as when it is gone. Records and offsets that were not copied stay missing."`
	Timeout time.Duration `env:"-" default:"10m" help:"Give up, and change nothing, if the topics are not ready by then."`
	cli.ConsentFlag
}
