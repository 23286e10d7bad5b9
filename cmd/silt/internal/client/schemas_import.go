package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client/registry"
	"github.com/silt/silt/internal/auth"
	"github.com/silt/silt/internal/show"
)

// maxConflicts is how many conflicts an error lists.
const maxConflicts = 20

// importSchemasCommand has flags of its own for the source, so that Silt's login and certificate never go there.
type importSchemasCommand struct {
	URL string `arg:"" name:"url" help:"The registry to copy. It is only read."`

	SourceUser       string       `xor:"source login" placeholder:"NAME" help:"Log in to the source as this user, or with this API key."`
	SourcePassword   cli.Password `placeholder:"PASSWORD" help:"Its password. As a variable, it stays out of the list of processes. Without one, a terminal is asked."`
	SourceToken      cli.Password `xor:"source login" placeholder:"TOKEN" help:"In place of a user, a bearer token for the source."`
	SourceCA         string       `name:"source-ca" type:"path" placeholder:"FILE" help:"Trust these authorities for the source, in PEM, and not the system's."`
	SourceClientCert string       `type:"path" and:"source certificate" placeholder:"FILE" help:"A certificate to show to the source, in PEM."`
	SourceClientKey  string       `type:"path" and:"source certificate" placeholder:"FILE" help:"Its key."`
	cli.JSONFlag
	cli.DryRunFlag
}

func (c *importSchemasCommand) Run(ctx context.Context, target *registry.Client) error {
	source, err := c.openSource(ctx)
	if err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	var progress cli.Progress
	defer progress.End()
	progress.Begin("Reading the registries", -1)
	plan, err := registry.PlanImport(ctx, source, target)
	if err != nil {
		return err
	}
	if n := len(plan.Conflicts); n > 0 {
		return fmt.Errorf("nothing was imported, because of %s:\n  %s", cli.Count(int64(n), "conflict"), strings.Join(plan.Conflicts[:min(n, maxConflicts)], "\n  "))
	}
	if !c.DryRun {
		progress.Begin("Importing", int64(plan.Steps()))
		if err := target.Import(ctx, plan, func() { progress.Advance(1) }); err != nil {
			return fmt.Errorf("%w\nWhat was copied stays, and the same command goes on from there", err)
		}
	}
	progress.End()
	return cmp.Or(c.report(plan), c.StopIfDryRun())
}

func (c *importSchemasCommand) report(plan registry.Plan) error {
	if n := len(plan.LeftOut); n > 0 {
		fmt.Fprintf(os.Stderr, "Silt has no contexts, so this leaves out %s, such as %s.\n", cli.Count(int64(n), "subject"), show.Name(plan.LeftOut[0]))
	}
	if c.JSON {
		return c.Print(struct {
			Copied  int                    `json:"copied"`
			Deleted int                    `json:"deleted"`
			Present int                    `json:"present"`
			Levels  []registry.LevelChange `json:"levels"`
			LeftOut []string               `json:"left_out"`
		}{len(plan.Copy), len(plan.Delete), plan.Present, append([]registry.LevelChange{}, plan.Levels...), append([]string{}, plan.LeftOut...)})
	}
	for _, change := range plan.Levels {
		fmt.Printf("The compatibility of %s goes from %s to %s.\n", owner(change.Subject), show.Name(cmp.Or(change.From, unsetWord)), show.Name(change.To))
	}
	summary := "Copied %s, and soft-deleted %d. The registry had %d already.\n"
	if c.DryRun {
		summary = "This would copy %s, and soft-delete %d. The registry has %d already.\n"
	}
	_, err := fmt.Printf(summary, cli.Count(int64(len(plan.Copy)), "version"), len(plan.Delete), plan.Present)
	return err
}

func (c *importSchemasCommand) openSource(ctx context.Context) (_ *registry.Client, err error) {
	at := registry.Endpoint{TLS: new(tls.Config), LoginFlags: "--source-user and --source-password, or --source-token"}
	if at.URL, err = registry.ParseURL(c.URL); err != nil {
		return nil, err
	}
	if c.SourceCA != "" {
		if at.TLS.RootCAs, err = auth.ReadAuthorities("--source-ca", c.SourceCA); err != nil {
			return nil, err
		}
	}
	if c.SourceClientCert != "" {
		own, err := auth.ReadKeyPair("--source-client-cert", c.SourceClientCert, "--source-client-key", c.SourceClientKey)
		if err != nil {
			return nil, err
		}
		at.TLS.Certificates = []tls.Certificate{own}
	}
	if err := c.logIn(&at); err != nil {
		return nil, err
	}
	return registry.Open(ctx, at)
}

func (c *importSchemasCommand) logIn(at *registry.Endpoint) (err error) {
	var password string
	switch {
	case c.SourceToken != "":
		at.Token, err = c.SourceToken.Line("--source-token")
		return err
	case c.SourceUser == "" && c.SourcePassword == "":
		return nil
	case c.SourceUser != "" && c.SourcePassword != "":
		password, err = c.SourcePassword.Line("--source-password")
	case c.SourceUser != "" && cli.CanAsk():
		password, err = cli.AskPassword(fmt.Sprintf("Password of %s at the source: ", show.Name(c.SourceUser)))
	default:
		return errors.New("a login needs both --source-user and --source-password or SILT_SOURCE_PASSWORD")
	}
	at.URL.User = url.UserPassword(show.Trim(c.SourceUser), password)
	return err
}
