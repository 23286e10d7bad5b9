package bucket

import (
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// minioDriver serves minio:// through minio-go's Core, which sends exactly one request for each call.
type minioDriver struct {
	core    *minio.Core
	options minio.Options
	loc     Location
}

func openMinIO(loc Location) (*minioDriver, error) {
	keys := credentials.NewEnvAWS()
	if found, err := keys.GetWithContext(nil); err != nil || found.SignerType.IsAnonymous() {
		return nil, configError{errors.New("no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")}
	}
	transport, err := minio.DefaultTransport(loc.tls)
	if err != nil {
		return nil, configError{err}
	}
	tuneTransport(transport)
	options := minio.Options{
		Creds:      keys,
		Secure:     loc.tls,
		Region:     loc.region,
		Transport:  reportingProgress(transport.RoundTrip),
		MaxRetries: 1, // This includes the first attempt, so there are no retries.
	}
	core, err := minio.NewCore(loc.endpoint, &options)
	if err != nil {
		return nil, configError{err}
	}
	return &minioDriver{core: core, options: options, loc: loc}, nil
}

func (d *minioDriver) put(ctx context.Context, key string, body parts, when condition) error {
	opts := minio.PutObjectOptions{DisableContentSha256: true}
	if when == ifAbsent {
		opts.SetMatchETagExcept("*")
	}
	if d.loc.checksum {
		opts.UserMetadata = map[string]string{minio.ChecksumCRC32C.Key(): body.checksum()}
	}
	_, err := d.core.PutObject(ctx, d.loc.bucket, path.Join(d.loc.prefix, key),
		body.reader(), body.size(), "", "", opts)
	return minioError(err)
}

func (d *minioDriver) read(ctx context.Context, key string, wanted *download) ([]byte, error) {
	return wanted.resume(ctx, func(ctx context.Context, byteRange string) (io.ReadCloser, string, error) {
		var opts minio.GetObjectOptions
		opts.Set("Range", byteRange)
		body, _, header, err := d.core.GetObject(ctx, d.loc.bucket, path.Join(d.loc.prefix, key), opts)
		return body, header.Get("Content-Range"), minioError(err)
	})
}

func (d *minioDriver) list(ctx context.Context, folder string) (page, error) {
	return d.listPage(ctx, folder, "")
}

func (d *minioDriver) listPage(ctx context.Context, folder, token string) (page, error) {
	core, err := d.coreBoundTo(ctx)
	if err != nil {
		return page{}, minioError(err)
	}
	answer, err := core.ListObjectsV2(d.loc.bucket, d.loc.keyPrefix()+folder, "", token, "", maxKeys)
	if err != nil {
		return page{}, minioError(err)
	}
	if answer.Name == "" {
		return page{}, errNoListing
	}
	var listed page
	for _, object := range answer.Contents {
		if key, ours := strings.CutPrefix(object.Key, d.loc.keyPrefix()); ours {
			listed.objects = append(listed.objects, Object{key, object.Size, object.LastModified})
		}
	}
	if next := answer.NextContinuationToken; answer.IsTruncated {
		listed.next = func(ctx context.Context) (page, error) { return d.listPage(ctx, folder, next) }
	}
	return listed, nil
}

// coreBoundTo returns a Core whose requests end with ctx, and which shares the driver's connections. It is needed because
// the only call of minio-go that lists a single page takes no context.
func (d *minioDriver) coreBoundTo(ctx context.Context) (*minio.Core, error) {
	region, err := d.core.GetBucketLocation(ctx, d.loc.bucket) // minio-go has cached this since Open.
	if err != nil {
		return nil, err
	}
	options := d.options
	options.Region = region
	options.Transport = roundTripFunc(func(r *http.Request) (*http.Response, error) {
		return d.options.Transport.RoundTrip(r.WithContext(ctx))
	})
	return minio.NewCore(d.loc.endpoint, &options)
}

func (d *minioDriver) remove(ctx context.Context, keys []string) (verdicts, error) {
	prefix := d.loc.keyPrefix()
	objects := make([]minio.ObjectInfo, len(keys))
	for i, key := range keys {
		objects[i].Key = prefix + key
	}
	results, err := d.core.RemoveObjectsWithIter(ctx, d.loc.bucket, slices.Values(objects), minio.RemoveObjectsOptions{})
	if err != nil {
		return nil, minioError(err)
	}
	answers := verdicts{}
	for result := range results {
		key := strings.TrimPrefix(result.ObjectName, prefix)
		// minio-go reports a failed request as a failure of each key. Only a failure of the key itself has no HTTP status.
		switch failed, ok := errors.AsType[minio.ErrorResponse](result.Err); {
		case result.Err == nil:
			answers[key] = nil
		case ok && failed.StatusCode == 0:
			answers[key] = keyError(failed.Code, failed.Message)
		default:
			return nil, minioError(result.Err)
		}
	}
	return answers, nil
}

func minioError(err error) error {
	answer, ok := errors.AsType[minio.ErrorResponse](err)
	if !ok || answer.StatusCode < http.StatusMultipleChoices {
		return transportError(err)
	}
	// For a body that is not S3's, minio-go makes a code up: any 404 becomes NoSuchKey.
	if answer.XMLName.Local == "" {
		return responseError(answer.StatusCode, "", "")
	}
	return responseError(answer.StatusCode, answer.Code, answer.Message)
}
