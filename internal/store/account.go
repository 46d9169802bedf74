package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/trainyard/trainyard/internal/yamltree"
	"github.com/trainyard/trainyard/spec"
)

// An account is where a store is and how to sign for it. It takes keys from AWS's own chain,
// since minio's knows neither SSO, nor roles in profiles, nor AWS_EC2_METADATA_DISABLED.
type account struct {
	endpoint string
	// region is empty if the store is to be asked.
	region string
	keys   aws.CredentialsProvider
	// source says where the keys come from, for errors.
	source string
}

// renewEarly is how long before their end temporary keys are replaced. The cache reports that moment as their end.
const renewEarly = 5 * time.Minute

func loadAccount(config spec.Store) (*account, error) {
	const amazon = "https://s3.amazonaws.com"
	fromEnv := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
	if config.Credentials != "" {
		file, err := readKeyFile(config.Credentials)
		if err != nil {
			return nil, err
		}
		return &account{
			endpoint: cmp.Or(config.Endpoint, file.Endpoint, fromEnv, amazon),
			region:   cmp.Or(config.Region, file.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
			keys:     keysIn(config.Credentials),
			source:   config.Credentials,
		}, nil
	}
	// Keys are renewed early, so that a URL is never signed with ones that are about to expire.
	chain, err := awsconfig.LoadDefaultConfig(context.Background(),
		awsconfig.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewEarly }))
	if err != nil {
		return nil, err
	}
	return &account{
		endpoint: cmp.Or(config.Endpoint, fromEnv, aws.ToString(chain.BaseEndpoint), amazon),
		region:   cmp.Or(config.Region, chain.Region),
		keys:     chain.Credentials,
		source:   "the AWS credential chain",
	}, nil
}

// keyFile is a JSON credentials file, with the names of boto3's arguments.
type keyFile struct {
	Key      string `json:"aws_access_key_id"`
	Secret   string `json:"aws_secret_access_key"`
	Token    string `json:"aws_session_token"`
	Endpoint string `json:"endpoint_url"`
	Region   string `json:"region_name"`
}

func readKeyFile(path string) (keyFile, error) {
	var file keyFile
	text, err := yamltree.ReadText(path)
	if err != nil {
		return file, fmt.Errorf("credentials: %w", err)
	}
	// The decoder's error is dropped because it can quote the file.
	if json.Unmarshal([]byte(text), &file) != nil || file.Key == "" || file.Secret == "" {
		return file, fmt.Errorf("credentials: %s must be a JSON object with aws_access_key_id and aws_secret_access_key", path)
	}
	return file, nil
}

// keysIn reads a file at each use, so that renewing the file renews the keys.
func keysIn(path string) aws.CredentialsProviderFunc {
	return func(context.Context) (aws.Credentials, error) {
		file, err := readKeyFile(path)
		return aws.Credentials{AccessKeyID: file.Key, SecretAccessKey: file.Secret, SessionToken: file.Token}, err
	}
}

// lifeLeft is how long keys can be relied on. A session that does not say when it ends is given
// the shortest life that AWS grants one.
func lifeLeft(keys aws.Credentials, now time.Time) time.Duration {
	switch {
	case keys.CanExpire:
		return keys.Expires.Add(renewEarly).Sub(now)
	case keys.SessionToken != "":
		return 15 * time.Minute
	}
	return maxTTL
}

// noCredentials does not wrap its cause, lest a missing key file pass for a missing object.
func noCredentials(cause error) error {
	return errors.New("no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, log in with `aws`, " +
		"or name a file in the store's `credentials` (" + cause.Error() + ")")
}

// Retrieve implements minio's credentials.Provider.
func (a *account) Retrieve() (credentials.Value, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	keys, err := a.keys.Retrieve(ctx)
	if err != nil {
		return credentials.Value{}, noCredentials(err)
	}
	return credentials.Value{
		AccessKeyID: keys.AccessKeyID, SecretAccessKey: keys.SecretAccessKey, SessionToken: keys.SessionToken,
		SignerType: credentials.SignatureV4,
	}, nil
}

// RetrieveWithCredContext implements minio's credentials.Provider.
func (a *account) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return a.Retrieve()
}

// IsExpired implements minio's credentials.Provider. Caching is left to the keys' own provider.
func (a *account) IsExpired() bool { return true }
