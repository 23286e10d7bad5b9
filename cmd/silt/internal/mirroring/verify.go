package mirroring

import (
	"time"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client"
)

type verifyCommand struct {
	Source client.SourceFlags `embed:"" group:"Source"`
	topicFlags
	Wait time.Duration `env:"-" default:"30s" help:"How long the mirror gets to copy what the source had when the comparison began."`
	cli.JSONFlag
	Silt client.GatewayFlags `embed:"" group:"Connection"`
}
