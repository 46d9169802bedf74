package testlab

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/trainyard/trainyard/spec"
)

// S3 starts a SeaweedFS server that demands credentials, and returns an empty store on it.
// The server holds uploads until it is 15 seconds old, so tests should share one.
func S3(t testing.TB) spec.Store {
	t.Helper()
	const bucket, region = "trainyard", "us-east-1"
	weed, dir, port := Program(t, "weed"), t.TempDir(), FreePort(t)
	key, secret := rand.Text(), rand.Text()
	for name, format := range map[string]string{
		"identities.json": `{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}],
			"actions": ["Admin", "Read", "Write", "List"]}]}`,
		"credentials.json": `{"aws_access_key_id": %q, "aws_secret_access_key": %q}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, format, key, secret), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	client, err := minio.New(loopback(port), &minio.Options{
		Creds: credentials.NewStaticV4(key, secret, ""), Region: region, MaxRetries: 1,
	})
	if err != nil {
		t.Fatal(err)
	}
	ready := func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		_ = client.MakeBucket(ctx, bucket, minio.MakeBucketOptions{}) // The upload shows whether it exists.
		_, err := client.PutObject(ctx, bucket, "ready", strings.NewReader("ready"), 5, minio.PutObjectOptions{})
		return err == nil
	}

	args := []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
		"-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=1024", "-volume.max=32", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock",
		"-s3", "-s3.config=identities.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0", fmt.Sprint("-s3.port=", port),
	}
	for _, flag := range []string{
		"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc",
	} {
		args = append(args, fmt.Sprintf("-%s=%d", flag, FreePort(t)))
	}
	daemon(t, dir, ready, weed, args...)
	return spec.Store{
		URL:         "s3://" + bucket + "/test",
		Endpoint:    "http://" + loopback(port),
		Region:      region,
		Credentials: filepath.Join(dir, "credentials.json"),
	}
}
