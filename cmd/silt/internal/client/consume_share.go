package client

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/silt/silt/internal/groupadmin"
	"github.com/silt/silt/internal/show"
)

const (
	shareResetConfig     = "share.auto.offset.reset"
	shareIsolationConfig = "share.isolation.level"
)

// prepareShareGroup returns the isolation level at which the share group reads. A share group's own configs decide that, and where
// it begins. So a new group is given those that make it read as --group does, unless somebody has set them already.
func (c *ConsumeCommand) prepareShareGroup(ctx context.Context, k *kafka) (isolation string, err error) {
	name := *c.ShareGroup
	protocol, err := k.protocolOf(ctx, name)
	if err != nil {
		return "", err
	}
	if protocol != "" && protocol != shareProtocol {
		return "", fmt.Errorf("%q is a %s group, so a share group needs another name", name, protocol)
	}
	configs, err := groupadmin.Configs(ctx, k.client, name)
	if err == nil && protocol == "" {
		isolation = cmp.Or(configs[shareIsolationConfig], c.Isolation)
		configs = map[string]string{shareIsolationConfig: isolation, shareResetConfig: cmp.Or(configs[shareResetConfig], "earliest")}
		err = groupadmin.Configure(ctx, k.client, name, configs)
	}
	switch {
	case Denied(err):
		fmt.Fprintf(os.Stderr, "No ACL lets this user see or set the configs of group %s. "+
			"By default a share group begins at the end, and gets aborted records too.\n", show.Name(name))
		return c.Isolation, nil
	case err != nil:
		return "", fmt.Errorf("the configs of share group %q: %w", name, err)
	}
	isolation = cmp.Or(configs[shareIsolationConfig], "read_uncommitted")
	if isolation != c.Isolation {
		fmt.Fprintf(os.Stderr, "Group %s has %s=%s, which overrides --isolation.\n", show.Name(name), shareIsolationConfig, show.Name(isolation))
	}
	return isolation, nil
}
