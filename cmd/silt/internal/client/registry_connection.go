package client

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/cmd/silt/internal/client/registry"
	"github.com/silt/silt/internal/auth"
	"github.com/silt/silt/internal/web"
)

const registryAdvice = "give its address with --registry or SILT_REGISTRY, such as https://silt.example.com:8090/registry"

// registryFlags say where the schema registry is. The login is that of the connection to the brokers.
type registryFlags struct {
	Registry   string `placeholder:"URL" help:"The schema registry (that of the gateway in --brokers). A login in the URL replaces --user."`
	RegistryCA string `name:"registry-ca" type:"path" placeholder:"FILE" help:"Trust these authorities for the registry, in place of --ca."`
}

// schemaClientFlags are shared by the commands that can use both the brokers and the registry.
type schemaClientFlags struct {
	clientFlags
	Location registryFlags `embed:"" group:"Registry"`
}

// ProvideRegistry connects to the registry, and to the brokers only if they must say where that is. Kong calls it to get the argument
// for any Run method that takes a *registry.Client.
func (f *schemaClientFlags) ProvideRegistry(ctx context.Context) (*registry.Client, error) {
	if strings.TrimSpace(f.Location.Registry) != "" {
		return f.openRegistry(ctx, nil)
	}
	k, err := f.ProvideKafka(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w\nWithout a broker to say where the schema registry is, %s", err, registryAdvice)
	}
	return f.openRegistry(ctx, k)
}

// openRegistry returns a registry that has answered. It uses k only if --registry is not given.
func (f *schemaClientFlags) openRegistry(ctx context.Context, k *kafka) (_ *registry.Client, err error) {
	var at registry.Endpoint
	if at.TLS, err = f.registryTLS(); err != nil {
		return nil, err
	}
	if strings.TrimSpace(f.Location.Registry) != "" {
		if at.URL, err = registry.ParseURL(f.Location.Registry); err != nil {
			return nil, fmt.Errorf("--registry: %w", err)
		}
	} else if at.URL, err = f.findRegistry(ctx, k, at.TLS); err != nil {
		return nil, fmt.Errorf("cannot find the schema registry: %w\nIf it is served elsewhere, %s", err, registryAdvice)
	}
	if at.URL.User == nil && f.Connection.logsIn() {
		password, err := f.Connection.endpoint().password()
		if err != nil {
			return nil, err
		}
		at.URL.User = url.UserPassword(f.Connection.User, password)
	}
	at.LoginFlags = "--user and --password"
	return registry.Open(ctx, at)
}

func (f *schemaClientFlags) registryTLS() (*tls.Config, error) {
	config, err := f.Connection.endpoint().tlsConfig()
	if err == nil && f.Location.RegistryCA != "" {
		config.RootCAs, err = auth.ReadAuthorities("--registry-ca", f.Location.RegistryCA)
	}
	return config, err
}

// findRegistry asks the gateways in --brokers where they serve HTTP. A fixed default would not do: with the brokers of one cluster
// and the registry of another, records would get ids that mean something else.
func (f *schemaClientFlags) findRegistry(ctx context.Context, k *kafka, config *tls.Config) (found *url.URL, err error) {
	seeds, _ := k.client.OptValue(kgo.SeedBrokers).([]string) // Those of --brokers that have answered.
	for _, seed := range seeds {
		if found, err = k.siteAt(ctx, seed, config); err != nil {
			continue
		}
		// The brokers may have had SCRAM, which does not reveal the password. HTTP's login does.
		if f.Connection.logsIn() && found.Scheme == "http" && !web.IsLocal(found.Hostname()) {
			return nil, fmt.Errorf("%s/registry has no TLS, so the password goes there only if --registry names it", found)
		}
		return found.JoinPath("registry"), nil
	}
	return nil, err
}

// siteAt returns where the gateway at a broker's address serves HTTP. Ports may be forwarded, so it checks what answers there.
func (k *kafka) siteAt(ctx context.Context, broker string, config *tls.Config) (*url.URL, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	site, cluster, err := k.askSite(ctx, broker)
	if err != nil {
		return nil, err
	}
	found := site.URL((&url.URL{Host: broker}).Hostname())
	if found == nil {
		return nil, fmt.Errorf("the gateway at %s has no --web, so it serves the registry only on its own machine", broker)
	}
	return found, registry.CheckCluster(ctx, registry.Endpoint{URL: found, TLS: config}, cluster)
}

var errNoSite = errors.New("the broker names none; Apache Kafka and Silt's first release have none")

func (k *kafka) askSite(ctx context.Context, broker string) (site web.Site, cluster string, _ error) {
	client, err := kgo.NewClient(append(slices.Clip(k.options), kgo.SeedBrokers(broker))...)
	if err != nil {
		return site, "", err
	}
	defer client.Close()
	req := kmsg.NewPtrDescribeClusterRequest()
	req.UnknownTags.Set(web.SiteTag, nil)
	resp, err := req.RequestWith(ctx, client.SeedBrokers()[0])
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return site, "", fmt.Errorf("ask %s: %w", broker, err)
	}
	err = errNoSite
	resp.UnknownTags.Each(func(tag uint32, answer []byte) {
		if tag == web.SiteTag {
			err = json.Unmarshal(answer, &site)
		}
	})
	return site, resp.ClusterID, err
}
