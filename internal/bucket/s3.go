package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// s3Driver serves s3:// through the AWS SDK.
type s3Driver struct {
	client *s3.Client
	loc    Location
}

func openS3(ctx context.Context, loc Location) (*s3Driver, error) {
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(loc.region),
		config.WithBaseEndpoint(loc.endpoint),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(tuneTransport)),
		config.WithLogger(logging.Nop{}),
	)
	if err != nil {
		return nil, configError{fmt.Errorf("load the AWS configuration: %w", err)}
	}
	client := s3.NewFromConfig(cfg, tuneS3)
	if client.Options().Region == "" {
		return nil, configError{errors.New("no region: add ?region=REGION to the URL, or set AWS_REGION")}
	}
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return nil, credentialsError(ctx, cfg.Credentials, err)
	}
	return &s3Driver{client: client, loc: loc}, nil
}

// credentialsError explains why there are no credentials: either the service that issues a role's keys is
// down, or no keys were configured. It does not wrap err, because Open would then report a search for keys
// that timed out as a store that did not answer.
func credentialsError(ctx context.Context, provider aws.CredentialsProvider, err error) error {
	// The SDK falls back to the instance's role when nothing is configured, so no answer from that source does
	// not count as an outage.
	sourced, known := provider.(aws.CredentialProviderSource)
	configured := known && !slices.Contains(sourced.ProviderSources(), aws.CredentialSourceIMDS)
	passing := ctx.Err() != nil || retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
	if configured && passing {
		return errors.New("the service that issues the credentials is unavailable: " + oneLine(err.Error()))
	}
	return configError{errors.New("no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, " +
		"or a profile or role (" + oneLine(err.Error()) + ")")}
}

func tuneS3(o *s3.Options) {
	o.HTTPClient = reportingProgress(o.HTTPClient.Do)
	o.Retryer = aws.NopRetryer{}
	o.RetryMaxAttempts = 0              // AWS_MAX_ATTEMPTS would turn retries back on.
	o.ContinueHeaderThresholdBytes = -1 // Expect: 100-continue costs a round trip.
	o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	o.APIOptions = append(o.APIOptions, omitAcceptEncoding)
	if o.BaseEndpoint != nil {
		o.UsePathStyle = true
		o.Region = cmp.Or(o.Region, "us-east-1") // What stores without regions expect in a signature.
	}
}

// omitAcceptEncoding keeps the SDK from sending and signing a header that Google's front end and other proxies rewrite.
func omitAcceptEncoding(stack *middleware.Stack) error {
	// Should the SDK rename this step, requests still work on every store that leaves the header alone.
	_, _ = stack.Finalize.Remove("DisableAcceptEncodingGzip")
	return nil
}

func (d *s3Driver) put(ctx context.Context, key string, body parts, when condition) error {
	input := &s3.PutObjectInput{
		Bucket:        &d.loc.bucket,
		Key:           new(path.Join(d.loc.prefix, key)),
		Body:          body.reader(),
		ContentLength: new(body.size()),
	}
	if when == ifAbsent {
		input.IfNoneMatch = new("*")
	}
	if d.loc.checksum {
		input.ChecksumCRC32C = new(body.checksum())
	}
	_, err := d.client.PutObject(ctx, input, s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
	return s3Error(err)
}

func (d *s3Driver) read(ctx context.Context, key string, wanted *download) ([]byte, error) {
	return wanted.resume(ctx, func(ctx context.Context, byteRange string) (io.ReadCloser, string, error) {
		object, err := d.client.GetObject(ctx, &s3.GetObjectInput{
			Bucket: &d.loc.bucket,
			Key:    new(path.Join(d.loc.prefix, key)),
			Range:  &byteRange,
		})
		if err != nil {
			return nil, "", s3Error(err)
		}
		return object.Body, aws.ToString(object.ContentRange), nil
	})
}

func (d *s3Driver) list(ctx context.Context, folder string) (page, error) {
	return d.listPage(ctx, folder, nil)
}

func (d *s3Driver) listPage(ctx context.Context, folder string, token *string) (page, error) {
	answer, err := d.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{
		Bucket:            &d.loc.bucket,
		Prefix:            new(d.loc.keyPrefix() + folder),
		ContinuationToken: token,
		EncodingType:      types.EncodingTypeUrl, // Else one key that XML cannot hold spoils its page.
	})
	if err != nil {
		return page{}, s3Error(err)
	}
	more, next := aws.ToBool(answer.IsTruncated), answer.NextContinuationToken
	if answer.Name == nil || more && aws.ToString(next) == "" {
		return page{}, errNoListing
	}
	var listed page
	for _, object := range answer.Contents {
		name := aws.ToString(object.Key)
		if answer.EncodingType == types.EncodingTypeUrl {
			if name, err = url.QueryUnescape(name); err != nil {
				return page{}, err
			}
		}
		if key, ours := strings.CutPrefix(name, d.loc.keyPrefix()); ours {
			listed.objects = append(listed.objects, Object{key, aws.ToInt64(object.Size), aws.ToTime(object.LastModified)})
		}
	}
	if more {
		listed.next = func(ctx context.Context) (page, error) { return d.listPage(ctx, folder, next) }
	}
	return listed, nil
}

func (d *s3Driver) remove(ctx context.Context, keys []string) (verdicts, error) {
	prefix := d.loc.keyPrefix()
	objects := make([]types.ObjectIdentifier, len(keys))
	for i, key := range keys {
		objects[i].Key = new(prefix + key)
	}
	answer, err := d.client.DeleteObjects(ctx,
		&s3.DeleteObjectsInput{Bucket: &d.loc.bucket, Delete: &types.Delete{Objects: objects}},
		s3.WithAPIOptions(useContentMD5))
	if err != nil {
		return nil, s3Error(err)
	}
	answers := verdicts{}
	for _, deleted := range answer.Deleted {
		answers[strings.TrimPrefix(aws.ToString(deleted.Key), prefix)] = nil
	}
	for _, failed := range answer.Errors {
		answers[strings.TrimPrefix(aws.ToString(failed.Key), prefix)] = keyError(aws.ToString(failed.Code), aws.ToString(failed.Message))
	}
	return answers, nil
}

// useContentMD5 replaces the SDK's CRC32 with the checksum that older stores demand of a bulk delete.
func useContentMD5(stack *middleware.Stack) error {
	// Should the SDK rename this step, the request carries both checksums.
	_, _ = stack.Finalize.Remove("AWSChecksum:ComputeInputPayloadChecksum")
	return smithyhttp.AddContentChecksumMiddleware(stack)
}

func s3Error(err error) error {
	response, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || response.HTTPStatusCode() < http.StatusMultipleChoices {
		return transportError(err)
	}
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return responseError(response.HTTPStatusCode(), answer.ErrorCode(), answer.ErrorMessage())
	}
	return responseError(response.HTTPStatusCode(), "", "")
}
