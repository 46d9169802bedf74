package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/trainyard/trainyard/spec"
)

// S3 is a Store in an S3-compatible bucket. Its errors hold no keys and no signed URLs.
type S3 struct {
	client *minio.Client
	// jobs is the endpoint that URLs are signed for.
	jobs           *url.URL
	account        *account
	bucket, prefix string
}

// OpenS3 prepares a store without contacting it.
func OpenS3(config spec.Store) (*S3, error) {
	rest, ok := strings.CutPrefix(config.URL, "s3://")
	bucket, prefix, _ := strings.Cut(rest, "/")
	if !ok || s3utils.CheckValidBucketName(bucket) != nil {
		return nil, fmt.Errorf("store: %q is not of the form s3://BUCKET/PREFIX", scrub(config.URL))
	}
	account, err := loadAccount(config)
	if err != nil {
		return nil, fmt.Errorf("store %s: %w", config.URL, err)
	}
	s := &S3{account: account, bucket: bucket, prefix: strings.Trim(prefix, "/")}
	endpoint, err := parseEndpoint("endpoint", account.endpoint)
	if err != nil {
		return nil, err
	}
	if s.jobs, err = parseEndpoint("job_endpoint", cmp.Or(config.JobEndpoint, account.endpoint)); err != nil {
		return nil, err
	}
	s.client, err = minio.New(endpoint.Host, &minio.Options{
		Creds: credentials.New(account), Secure: endpoint.Scheme == "https", Region: account.region, MaxRetries: 4,
	})
	if err != nil {
		return nil, fmt.Errorf("store %s: %w", config.URL, err)
	}
	return s, nil
}

func parseEndpoint(field, text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil || strings.Trim(u.Path, "/") != "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("store: %s %q is not of the form https://HOST[:PORT]", field, scrub(text))
	}
	return u, nil
}

// key returns the object key for a file's name.
func (s *S3) key(name string) (string, error) {
	name, err := cleanName(name)
	return path.Join(s.prefix, name), err
}

// maxTTL is the longest life that S3 gives a signed URL.
const maxTTL = 7 * 24 * time.Hour

// Presign returns a URL with which a job can use one method on one object, and when it expires.
// That is sooner than ttl if the credentials are temporary. A GET does not see appended bytes.
func (s *S3) Presign(ctx context.Context, method, name string, ttl time.Duration) (signed string, expires time.Time, err error) {
	key, err := s.key(name)
	if err != nil {
		return "", time.Time{}, err
	}
	keys, err := s.account.keys.Retrieve(ctx)
	if err != nil {
		return "", time.Time{}, s.fail("sign", key, noCredentials(err))
	}
	now := time.Now().Truncate(time.Second)
	ttl = min(ttl, maxTTL, lifeLeft(keys, now)).Truncate(time.Second)
	if ttl <= 0 {
		return "", time.Time{}, s.fail("sign", key, errors.New("the credentials have expired"))
	}
	// The worker may be unable to reach the jobs' endpoint, so the signer must not have to ask it.
	region := s.account.region
	if region == "" {
		if region, err = s.client.GetBucketLocation(ctx, s.bucket); err != nil {
			return "", time.Time{}, s.fail("sign", key, err)
		}
	}
	signer, err := minio.New(s.jobs.Host, &minio.Options{
		Creds:  credentials.NewStaticV4(keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken),
		Secure: s.jobs.Scheme == "https", Region: region, Transport: http.DefaultTransport,
	})
	if err != nil {
		return "", time.Time{}, s.fail("sign", key, err)
	}
	u, err := signer.Presign(ctx, method, s.bucket, key, ttl, nil)
	if err != nil {
		return "", time.Time{}, s.fail("sign", key, err)
	}
	return u.String(), now.Add(ttl), nil
}

// Get reads a file that is replaced whole and never appended to. Unlike Open, it sees one version of it.
func (s *S3) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	key, err := s.key(name)
	if err != nil {
		return nil, err
	}
	return s.get(ctx, key, 0)
}

// Claim creates a file that holds owner, unless there is one, and returns what the file holds.
func (s *S3) Claim(ctx context.Context, name, owner string) (winner string, err error) {
	key, err := s.key(name)
	if err != nil {
		return "", err
	}
	var create minio.PutObjectOptions
	create.SetMatchETagExcept("*")
	// Whatever the reply, only reading tells who won: a lost reply looks like a refusal when retried.
	_, refusal := s.client.PutObject(ctx, s.bucket, key, strings.NewReader(owner), int64(len(owner)), create)
	body, err := s.get(ctx, key, 0)
	if err != nil {
		if refusal != nil {
			return "", s.fail("claim", key, refusal)
		}
		return "", err
	}
	defer func() { _ = body.Close() }()
	content, err := io.ReadAll(body)
	return string(content), s.fail("claim", key, err)
}

// Check tries all that Trainyard needs of the store, and says what to fix.
func (s *S3) Check(ctx context.Context) error {
	name := tempPrefix + rand.Text()
	if _, err := s.Claim(ctx, name, "first"); err != nil {
		return err
	}
	winner, err := s.Claim(ctx, name, "second")
	if err == nil && winner != "first" {
		err = fmt.Errorf("the store at %s ignores If-None-Match on uploads, so a job could run twice: upgrade it, or use another",
			s.client.EndpointURL())
	}
	return cmp.Or(err, s.Remove(ctx, name))
}

// fail describes an error of the client, which may be nil. It does not wrap one that could hold a URL.
func (s *S3) fail(action, key string, err error) error {
	if err == nil {
		return nil
	}
	what := fmt.Sprintf("%s s3://%s/%s", action, s.bucket, key)
	for _, known := range []error{fs.ErrNotExist, context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, known) {
			return fmt.Errorf("%s: %w", what, known)
		}
	}
	cause := scrub(err.Error())
	if reply, ok := errors.AsType[minio.ErrorResponse](err); ok {
		switch reply.Code {
		case minio.NoSuchKey:
			return fmt.Errorf("%s: %w", what, fs.ErrNotExist)
		case minio.NoSuchBucket:
			cause = fmt.Sprintf("%s has no bucket %q: create it, or correct the store's url", s.client.EndpointURL(), s.bucket)
		case minio.InvalidAccessKeyID, minio.SignatureDoesNotMatch, "ExpiredToken", "InvalidToken":
			cause = fmt.Sprintf("the store refused the keys from %s (%s): renew or correct them", s.account.source, reply.Code)
		case minio.AccessDenied:
			cause = fmt.Sprintf("access denied: the keys from %s must be allowed to list, get, put and delete there", s.account.source)
		}
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		cause = fmt.Sprintf("cannot reach %s (%s): check the store's endpoint", s.client.EndpointURL(), scrub(failed.Err.Error()))
	}
	return fmt.Errorf("%s: %s", what, cause)
}

var urlSecrets = regexp.MustCompile(`(://)(?:\S*@)?([^\s?"]*)(?:\?[^\s"]*)?`)

// scrub removes the credentials and queries of the URLs in text.
func scrub(text string) string { return urlSecrets.ReplaceAllString(text, "$1$2") }
