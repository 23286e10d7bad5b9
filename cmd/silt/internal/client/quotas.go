package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/show"
)

// QuotasCommand is silt quotas.
type QuotasCommand struct {
	List   listQuotasCommand  `cmd:"" default:"withargs" help:"List the quotas."`
	Set    setQuotaCommand    `cmd:"" help:"Limit the bytes a second that a user or a client id may produce or consume on each gateway."`
	Delete deleteQuotaCommand `cmd:"" help:"Lift the quotas of a user or a client id."`

	clientFlags
}

const (
	userEntity   = "user"
	clientEntity = "client-id"
	// eachName stands for Kafka's default entity, whose name is null.
	eachName = "*"
)

type quota struct {
	Entity map[string]*string `json:"entity"` // By type. A nil name is the default.
	Limits map[string]float64 `json:"limits"`
}

// whom returns the name that the quota has for a type of entity, or nil if it is not for that type.
func (q quota) whom(entityType string) *string {
	if name, has := q.Entity[entityType]; has {
		return cmp.Or(name, new(eachName))
	}
	return nil
}

// quotas returns those for users and client ids, sorted.
func (k *kafka) quotas(ctx context.Context) (quotas []quota, _ error) {
	described, err := k.admin.DescribeClientQuotas(ctx, false, nil)
	for _, d := range described {
		q := quota{map[string]*string{}, map[string]float64{}}
		for _, part := range d.Entity {
			q.Entity[part.Type] = part.Name
		}
		for _, limit := range d.Values {
			q.Limits[limit.Key] = limit.Value
		}
		if q.whom(userEntity) != nil || q.whom(clientEntity) != nil {
			quotas = append(quotas, q)
		}
	}
	slices.SortFunc(quotas, func(a, b quota) int {
		return cmp.Or(cmp.Compare(orEmpty(a.whom(userEntity)), orEmpty(b.whom(userEntity))),
			cmp.Compare(orEmpty(a.whom(clientEntity)), orEmpty(b.whom(clientEntity))))
	})
	return quotas, failedTo("list the quotas", err)
}

func quotaTable(quotas ...quota) *show.Table {
	table := show.NewTable("USER", "CLIENT-ID", "PRODUCE", "CONSUME")
	for _, q := range quotas {
		rate := func(r access.Rate) string {
			if limit, set := q.Limits[string(r)]; set {
				return exactly(int64(limit), sizeUnits) + "/s"
			}
			return "-"
		}
		table.Row(q.whom(userEntity), q.whom(clientEntity), rate(access.Produced), rate(access.Fetched))
	}
	return table
}

type listQuotasCommand struct{ cli.JSONFlag }

func (c *listQuotasCommand) Run(ctx context.Context, k *kafka) error {
	quotas, err := k.quotas(ctx)
	if err != nil {
		return err
	}
	return cli.PrintList(c.JSONFlag, quotas, quotaTable(quotas...), "There are no quotas. silt quotas set makes one.")
}

type quotaEntityFlags struct {
	Name     *string `arg:"" optional:"" name:"user" help:"The user, or * for each user that has no quota of its own."`
	ClientID *string `name:"client-id" placeholder:"ID" help:"The client id, or * for each. With a user, only that user's clients."`
}

// current returns the quota that the flags name. It has no limits if it is not set.
func (f quotaEntityFlags) current(ctx context.Context, k *kafka) (quota, error) {
	q := quota{map[string]*string{}, map[string]float64{}}
	if f.Name != nil {
		name, err := userArgument{*f.Name}.name()
		if err != nil {
			return q, err
		}
		q.Entity[userEntity] = &name
	}
	if f.ClientID != nil {
		q.Entity[clientEntity] = new(strings.TrimSpace(*f.ClientID))
	}
	if len(q.Entity) == 0 {
		return q, errors.New("name a user, a --client-id, or both")
	}
	for entityType, name := range q.Entity {
		if *name == eachName {
			q.Entity[entityType] = nil
		}
	}
	quotas, err := k.quotas(ctx)
	for _, set := range quotas {
		if maps.EqualFunc(set.Entity, q.Entity, func(a, b *string) bool { return (a == nil) == (b == nil) && orEmpty(a) == orEmpty(b) }) {
			return set, nil
		}
	}
	return q, err
}

func (k *kafka) alterQuota(ctx context.Context, q quota, ops []kadm.AlterClientQuotaOp) error {
	entry := kadm.AlterClientQuotaEntry{Ops: ops}
	for entityType, name := range q.Entity {
		entry.Entity = append(entry.Entity, kadm.ClientQuotaEntityComponent{Type: entityType, Name: name})
	}
	altered, err := k.admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{entry})
	for _, result := range altered {
		if result.Err != nil {
			err = refusal{result.Err, result.ErrMessage}
		}
	}
	return failedTo("change the quota", err)
}

func (k *kafka) liftQuota(ctx context.Context, q quota) error {
	var ops []kadm.AlterClientQuotaOp
	for key := range q.Limits {
		ops = append(ops, kadm.AlterClientQuotaOp{Key: key, Remove: true})
	}
	return k.alterQuota(ctx, q, ops)
}

// A byteRate is a number of bytes a second, or 0 for no limit.
type byteRate int64

// UnmarshalText parses a flag's value.
func (r *byteRate) UnmarshalText(text []byte) error {
	word := strings.ToLower(strings.TrimSpace(string(text)))
	if word == "unlimited" {
		*r = 0
		return nil
	}
	n, err := show.ParseSize(strings.TrimSuffix(word, "/s"))
	if err != nil || n < 1 {
		return fmt.Errorf("%q is not a rate above 0 such as 10MiB or 1.5MB/s, or the word unlimited", text)
	}
	*r = byteRate(n)
	return nil
}

type setQuotaCommand struct {
	quotaEntityFlags
	ProduceRate *byteRate `placeholder:"SIZE" help:"What it may produce in a second, such as 10MiB, or unlimited to remove this limit (unchanged)."`
	ConsumeRate *byteRate `placeholder:"SIZE" help:"What it may consume in a second (unchanged)."`
	cli.DryRunFlag
}

// Validate checks the flags. Kong calls it before Run.
func (c *setQuotaCommand) Validate() error {
	if c.ProduceRate == nil && c.ConsumeRate == nil {
		return errors.New("give --produce-rate, --consume-rate or both")
	}
	return nil
}

func (c *setQuotaCommand) Run(ctx context.Context, k *kafka) error {
	q, err := c.current(ctx, k)
	if err != nil {
		return err
	}
	var ops []kadm.AlterClientQuotaOp
	for key, rate := range map[access.Rate]*byteRate{access.Produced: c.ProduceRate, access.Fetched: c.ConsumeRate} {
		if rate != nil {
			ops = append(ops, kadm.AlterClientQuotaOp{Key: string(key), Value: float64(*rate), Remove: *rate == 0})
			q.Limits[string(key)] = float64(*rate)
		}
	}
	maps.DeleteFunc(q.Limits, func(_ string, limit float64) bool { return limit == 0 })
	if err := cmp.Or(quotaTable(q).Print(os.Stdout), c.StopIfDryRun()); err != nil {
		return err
	}
	if err := k.alterQuota(ctx, q, ops); err != nil {
		return err
	}
	fmt.Println("The quota is set. It applies on each gateway.")
	return nil
}

type deleteQuotaCommand struct {
	quotaEntityFlags
	cli.ConsentFlag
}

func (c *deleteQuotaCommand) Run(ctx context.Context, k *kafka) error {
	q, err := c.current(ctx, k)
	if err != nil {
		return err
	}
	if len(q.Limits) == 0 {
		return errors.New("there is no such quota; silt quotas lists them")
	}
	if err := quotaTable(q).Print(os.Stdout); err != nil {
		return err
	}
	if err := c.Confirm(ctx, "lift this quota"); err != nil {
		return fmt.Errorf("the quota is kept: %w", err)
	}
	if err := k.liftQuota(ctx, q); err != nil {
		return err
	}
	fmt.Println("The quota is lifted.")
	return nil
}
