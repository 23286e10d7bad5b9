package bucket

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// syntax is what one scheme's URLs look like.
type syntax struct {
	form    string
	options []string
	parse   func(*url.URL) (Location, error)
}

var syntaxes = map[string]syntax{
	schemeS3:    {"s3://BUCKET/PREFIX?region=REGION&endpoint=URL", []string{"region", "endpoint", "checksum"}, parseS3},
	schemeMinIO: {"minio://HOST:PORT/BUCKET/PREFIX?tls=false", []string{"region", "tls", "checksum"}, parseMinIO},
	schemeFile:  {"file:///DIR", nil, parseFile},
}

var errKeysInURL = errors.New("credentials belong in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in the URL")

// Parse reads a bucket's URL. Its errors quote no value, since a mistaken URL may hold a secret anywhere.
func Parse(raw string) (Location, error) {
	raw = strings.TrimSpace(raw)
	scheme, _, found := strings.Cut(strings.ToLower(raw), ":/")
	syntax, known := syntaxes[scheme]
	if !found || !known {
		return Location{}, errors.New("bucket URL: the scheme must be s3://, minio:// or, for a folder, file://")
	}
	loc, err := syntax.read(scheme, raw)
	if err != nil {
		return Location{}, fmt.Errorf("bucket URL: %w (the form is %s)", err, syntax.form)
	}
	return loc, nil
}

func (s syntax) read(scheme, raw string) (Location, error) {
	// Look for credentials before parsing. A secret key may hold a slash, and url.Parse would then take it for a host and a path.
	if scheme != schemeFile && strings.Contains(raw, "@") {
		return Location{}, errKeysInURL
	}
	if strings.Contains(raw, "#") {
		return Location{}, errors.New("a # must be written %23")
	}
	u, err := url.Parse(raw)
	if _, badEscape := errors.AsType[url.EscapeError](err); badEscape {
		return Location{}, errors.New("a % must be written %25")
	}
	if err != nil {
		return Location{}, errors.New("the host or port is malformed, or there is a control character")
	}
	if err := s.checkOptions(u.RawQuery); err != nil {
		return Location{}, err
	}
	loc, err := s.parse(u)
	loc.scheme, loc.url = scheme, u.String()
	return loc, err
}

func (s syntax) checkOptions(query string) error {
	options, err := url.ParseQuery(query)
	if err != nil || strings.Contains(query, "?") {
		return errors.New("options are NAME=VALUE, joined by &")
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if !slices.Contains(s.options, name) {
			return fmt.Errorf("unknown option %q", name)
		}
		if len(options[name]) > 1 {
			return fmt.Errorf("option %q is repeated", name)
		}
	}
	return nil
}

func parseFile(u *url.URL) (Location, error) {
	if u.User != nil || u.Host != "" || !filepath.IsAbs(u.Path) {
		return Location{}, errors.New("the path must be absolute, so three slashes follow the scheme")
	}
	return Location{dir: filepath.Clean(u.Path)}, nil
}

func parseS3(u *url.URL) (Location, error) {
	if strings.Contains(u.Host, ":") {
		return Location{}, errors.New("the bucket's name comes first, and a host goes in the endpoint option")
	}
	loc, err := parseRemote(u.Host+u.Path, u.Query())
	if err != nil || u.Query().Get("endpoint") == "" {
		return loc, err
	}
	endpoint, err := url.Parse(u.Query().Get("endpoint"))
	switch {
	case err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Hostname() == "":
		return Location{}, errors.New("the endpoint must be http://HOST:PORT or https://HOST:PORT")
	case endpoint.User != nil || endpoint.RawQuery != "":
		return Location{}, errKeysInURL
	}
	loc.endpoint = endpoint.String()
	return loc, nil
}

func parseMinIO(u *url.URL) (Location, error) {
	if u.Hostname() == "" {
		return Location{}, errors.New("the host is missing")
	}
	loc, err := parseRemote(strings.TrimPrefix(u.Path, "/"), u.Query())
	if err != nil {
		return Location{}, err
	}
	loc.endpoint = u.Host
	loc.tls, err = parseSwitch(u.Query(), "tls")
	return loc, err
}

// parseRemote reads what s3:// and minio:// share. The path is BUCKET/PREFIX.
func parseRemote(path string, options url.Values) (Location, error) {
	name, prefix, _ := strings.Cut(strings.TrimRight(path, "/"), "/")
	if err := s3utils.CheckValidBucketName(name); err != nil {
		return Location{}, errors.New(strings.ToLower(err.Error()))
	}
	if prefix != "" && !validKey(prefix) {
		return Location{}, errors.New("the prefix has an empty, . or .. part, or a control character")
	}
	checksum, err := parseSwitch(options, "checksum")
	return Location{bucket: name, prefix: prefix, region: options.Get("region"), checksum: checksum}, err
}

// parseSwitch reads an option that is on unless it is turned off.
func parseSwitch(options url.Values, name string) (bool, error) {
	if !options.Has(name) {
		return true, nil
	}
	on, err := strconv.ParseBool(options.Get(name))
	if err != nil {
		return false, fmt.Errorf("option %q must be true or false", name)
	}
	return on, nil
}
