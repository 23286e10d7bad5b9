package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client/acl"
	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/show"
)

// UsersCommand is silt users.
type UsersCommand struct {
	List     listUsersCommand      `cmd:"" default:"withargs" help:"List the users that have a password."`
	Create   createUserCommand     `cmd:"" help:"Create a user. Its password is asked for, or read from standard input."`
	Password changePasswordCommand `cmd:"" help:"Change a user's password, which closes its connections."`
	Delete   deleteUserCommand     `cmd:"" help:"Delete a user, with what it was allowed and its quotas. This closes its connections."`

	clientFlags
}

type userArgument struct {
	Name string `arg:"" help:"The user's name."`
}

// name leaves out the "User:" that ACLs show before a name.
func (a userArgument) name() (string, error) {
	principal, err := acl.Principal(a.Name)
	return strings.TrimPrefix(principal, access.Principal("")), err
}

// existing returns the user, or an error if there is none.
func (a userArgument) existing(ctx context.Context, k *kafka) (user kadm.DescribedUserSCRAM, _ error) {
	name, err := a.name()
	if err != nil {
		return user, err
	}
	users, err := k.admin.DescribeUserSCRAMs(ctx, name)
	user = users[name]
	if err = cmp.Or(err, user.Err); errors.Is(err, kerr.ResourceNotFound) {
		return user, fmt.Errorf("%w %q; silt users lists them", errNoUser, name)
	}
	return user, failedTo("look up the user", err)
}

var errNoUser = errors.New("there is no user")

type listUsersCommand struct{ cli.JSONFlag }

func (c *listUsersCommand) Run(ctx context.Context, k *kafka) error {
	users, err := k.admin.DescribeUserSCRAMs(ctx)
	if err != nil {
		return fmt.Errorf("list the users: %w", err)
	}
	type listed struct {
		User       string   `json:"user"`
		Mechanisms []string `json:"mechanisms"`
	}
	var list []listed
	table := show.NewTable("USER", "MECHANISMS")
	for _, user := range users.Sorted() {
		row := listed{User: user.User}
		for _, credential := range user.CredInfos {
			row.Mechanisms = append(row.Mechanisms, credential.Mechanism.String())
		}
		slices.Sort(row.Mechanisms)
		list = append(list, row)
		table.Row(row.User, strings.Join(row.Mechanisms, ","))
	}
	return cli.PrintList(c.JSONFlag, list, table, "There are no users. silt users create makes one.")
}

// newPasswordFlags has no flag for the password itself, which other users of the machine could see.
type newPasswordFlags struct {
	NewPasswordFile string `xor:"source" placeholder:"FILE" help:"A file that holds the user's new password."`
	Generate        bool   `xor:"source" help:"Make a random password, and print it alone on standard output."`
}

func (f newPasswordFlags) read(user string) (password string, err error) {
	switch {
	case f.Generate:
		return rand.Text(), nil
	case f.NewPasswordFile != "":
		password, err = cli.ReadPasswordFile("--new-password-file", f.NewPasswordFile)
	case cli.CanAsk():
		password, err = askNewPassword(user)
	default:
		password, err = cli.ReadPassword("without --generate or --new-password-file, standard input", os.Stdin)
	}
	if password != strings.TrimSpace(password) {
		return "", errors.New("the new password begins or ends with a space, which may not be meant; remove it")
	}
	return password, err
}

func askNewPassword(user string) (string, error) {
	password, err := cli.AskPassword(fmt.Sprintf("New password for %s: ", show.Name(user)))
	if err != nil {
		return "", err
	}
	again, err := cli.AskPassword("The same again: ")
	if err == nil && again != password {
		err = errors.New("the two passwords differ")
	}
	return password, err
}

// set gives the user a new password for both SCRAM mechanisms, so that no older one goes on working, and then prints done.
func (f newPasswordFlags) set(ctx context.Context, k *kafka, user, done string) error {
	password, err := f.read(user)
	if err != nil {
		return err
	}
	out := os.Stdout
	if f.Generate {
		// It is printed first. If that failed after it was set, the user would have a password that nobody knows.
		if _, err := fmt.Println(password); err != nil {
			return err
		}
		out = os.Stderr
	}
	credentials := []kadm.UpsertSCRAM{
		{User: user, Mechanism: kadm.ScramSha256, Password: password}, {User: user, Mechanism: kadm.ScramSha512, Password: password},
	}
	err = alterCredentials(user, credentials, func(some []kadm.UpsertSCRAM) (kadm.AlteredUserSCRAMs, error) {
		return k.admin.AlterUserSCRAMs(ctx, nil, slices.Clone(some)) // It writes to the slice.
	})
	if err != nil {
		return fmt.Errorf("set the password of %q: %w", user, err)
	}
	fmt.Fprintln(out, done)
	return nil
}

// alterCredentials sends a user's changes together, which Silt applies as one. Kafka refuses that, and then gets them one by one.
func alterCredentials[T any](user string, changes []T, send func([]T) (kadm.AlteredUserSCRAMs, error)) error {
	altered, err := send(changes)
	if err = cmp.Or(err, altered[user].Err); errors.Is(err, kerr.DuplicateResource) && len(changes) > 1 {
		return cmp.Or(alterCredentials(user, changes[:1], send), alterCredentials(user, changes[1:], send))
	} else if err != nil {
		return refusal{err, altered[user].ErrMessage}
	}
	return nil
}

type createUserCommand struct {
	userArgument
	newPasswordFlags
}

func (c *createUserCommand) Run(ctx context.Context, k *kafka) error {
	name, err := c.name()
	if err != nil {
		return err
	}
	if name == acl.Anyone || access.Principal(name) == access.Anonymous {
		return fmt.Errorf("%q has a meaning of its own in ACLs, so a user needs another name", name)
	}
	if _, err := c.existing(ctx, k); err == nil {
		return fmt.Errorf("user %q exists; silt users password changes its password", name)
	} else if !errors.Is(err, errNoUser) {
		return err
	}
	held, err := k.allowedTo(ctx, name)
	if err != nil {
		return err
	}
	noteACLs("These ACLs exist for that name, and will apply to the new user. silt acls revoke --all removes them.", held)
	return c.set(ctx, k, name, fmt.Sprintf("Created user %s. silt acls allow says what it may do.", show.Name(name)))
}

type changePasswordCommand struct {
	userArgument
	newPasswordFlags
	cli.DryRunFlag
}

func (c *changePasswordCommand) Run(ctx context.Context, k *kafka) error {
	user, err := c.existing(ctx, k)
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Clients that use the old password of %s will be shut out.\n", show.Name(user.User))
	if err := c.StopIfDryRun(); err != nil {
		return err
	}
	return c.set(ctx, k, user.User, fmt.Sprintf("User %s has the new password.", show.Name(user.User)))
}
