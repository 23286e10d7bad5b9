package client

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/show"
)

type deleteUserCommand struct {
	userArgument
	KeepAccess bool `help:"Delete only its password, and keep its ACLs and quotas for a token or a certificate with the same name."`
	cli.ConsentFlag
}

func (c *deleteUserCommand) Run(ctx context.Context, k *kafka, parent *UsersCommand) error {
	user, err := c.existing(ctx, k)
	if err != nil {
		return err
	}
	if user.User == parent.Connection.User {
		return fmt.Errorf("you are logged in as %q; log in as another user to delete it", user.User)
	}
	var held holdings
	if !c.KeepAccess {
		if held, err = k.holdingsOf(ctx, user.User); err != nil {
			return fmt.Errorf("%w; --keep-access deletes only the password", err)
		}
	}
	fmt.Printf("User %s will not be able to log in with a password.\n", show.Name(user.User))
	if err := held.print(); err != nil {
		return err
	}
	if err := c.Confirm(ctx, "delete it"); err != nil {
		return fmt.Errorf("the user is kept: %w", err)
	}
	// The password goes last. If a step fails, the user then still exists, and the same command can finish the work.
	if err := held.remove(ctx, k); err != nil {
		return fmt.Errorf("user %q can still log in: %w", user.User, err)
	}
	var credentials []kadm.DeleteSCRAM
	for _, credential := range user.CredInfos {
		credentials = append(credentials, kadm.DeleteSCRAM{User: user.User, Mechanism: credential.Mechanism})
	}
	err = alterCredentials(user.User, credentials, func(some []kadm.DeleteSCRAM) (kadm.AlteredUserSCRAMs, error) {
		return k.admin.AlterUserSCRAMs(ctx, some, nil)
	})
	if err != nil {
		return fmt.Errorf("delete user %q: %w", user.User, err)
	}
	fmt.Printf("Deleted user %s.\n", show.Name(user.User))
	return nil
}

// holdings are what a later user of the same name would inherit. Denials are left out, since removing one could let a token with
// that name do more.
type holdings struct {
	acls   []access.ACL
	quotas []quota
}

func (k *kafka) holdingsOf(ctx context.Context, user string) (holdings, error) {
	acls, err := k.allowedTo(ctx, user)
	if err != nil {
		return holdings{}, err
	}
	quotas, err := k.quotas(ctx)
	return holdings{acls, matching(quotas, func(q quota) bool { return orEmpty(q.Entity[userEntity]) == user })}, err
}

// allowedTo returns the ACLs that allow something to this user by name.
func (k *kafka) allowedTo(ctx context.Context, user string) ([]access.ACL, error) {
	acls, err := k.acls(ctx)
	if errors.Is(err, kerr.SecurityDisabled) {
		return nil, nil
	}
	return matching(acls, func(a access.ACL) bool {
		return a.Principal == access.Principal(user) && a.Permission == kmsg.ACLPermissionTypeAllow
	}), err
}

func (h holdings) print() (err error) {
	if len(h.acls) > 0 {
		fmt.Println("These ACLs go with it, unless you give --keep-access:")
		err = aclTable(h.acls).Print(os.Stdout)
	}
	if len(h.quotas) > 0 && err == nil {
		fmt.Println("These quotas go with it, unless you give --keep-access:")
		err = quotaTable(h.quotas...).Print(os.Stdout)
	}
	return err
}

func (h holdings) remove(ctx context.Context, k *kafka) error {
	if len(h.acls) > 0 {
		if err := k.deleteACLs(ctx, h.acls); err != nil {
			return err
		}
	}
	for _, q := range h.quotas {
		if err := k.liftQuota(ctx, q); err != nil {
			return err
		}
	}
	return nil
}
