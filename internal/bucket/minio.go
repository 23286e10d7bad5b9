package bucket

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"path"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// minioDriver serves minio:// through minio-go, whose Core makes one request of one call.
type minioDriver struct {
	core *minio.Core
	loc  Location
}

func openMinIO(loc Location) (*minioDriver, error) {
	keys := credentials.NewEnvAWS()
	if found, err := keys.GetWithContext(nil); err != nil || found.SignerType.IsAnonymous() {
		return nil, errors.New("no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	transport, err := minio.DefaultTransport(loc.tls)
	if err != nil {
		return nil, err
	}
	tuneTransport(transport)
	core, err := minio.NewCore(loc.endpoint, &minio.Options{
		Creds:      keys,
		Secure:     loc.tls,
		Region:     loc.region,
		Transport:  transport,
		MaxRetries: 1, // It counts the first attempt.
	})
	if err != nil {
		return nil, err
	}
	return &minioDriver{core: core, loc: loc}, nil
}

func (d *minioDriver) put(ctx context.Context, key string, body []byte) error {
	opts := minio.PutObjectOptions{DisableContentSha256: true}
	if d.loc.checksum {
		opts.UserMetadata = map[string]string{minio.ChecksumCRC32C.Key(): checksumOf(body)}
	}
	_, err := d.core.PutObject(ctx, d.loc.bucket, path.Join(d.loc.prefix, key),
		bytes.NewReader(body), int64(len(body)), "", "", opts)
	return minioError(err)
}

func (d *minioDriver) read(ctx context.Context, key string, position, length int64) ([]byte, error) {
	var opts minio.GetObjectOptions
	opts.Set("Range", rangeHeader(position, length))
	body, _, header, err := d.core.GetObject(ctx, d.loc.bucket, path.Join(d.loc.prefix, key), opts)
	if err != nil {
		return failedRead(minioError(err))
	}
	defer body.Close()
	return readRange(body, header.Get("Content-Range"), position, length)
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
