package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/minio/minio-go/v7"
)

// Objects cannot grow, so a file is the object of its own name, if any, and the chunks that were
// appended. A chunk's key says which bytes it holds: writers that overlap never spoil each other's.

// ChunkName names the object that adds bytes to a file from offset on. A job that uploads its
// own log is given URLs for such names, and passes the size as zero.
func ChunkName(name string, offset int64, size int) string {
	return fmt.Sprintf("%s~%016d-%d", name, offset, size)
}

var chunkSuffix = regexp.MustCompile(`~(\d{16})-\d+$`)

// A chunk is an object that holds a file's bytes from start up to end.
type chunk struct {
	key        string
	start, end int64
}

// chunks are a file's, in order of their start.
type chunks []chunk

// at returns the chunk that holds the byte at offset and reaches furthest.
func (cs chunks) at(offset int64) (best chunk, ok bool) {
	for _, c := range cs {
		if c.start <= offset && c.end > max(offset, best.end) {
			best, ok = c, true
		}
	}
	return best, ok
}

// size counts the bytes up to the first gap.
func (cs chunks) size() (size int64) {
	for _, c := range cs {
		if c.start <= size {
			size = max(size, c.end)
		}
	}
	return size
}

// scan returns the files whose keys begin with prefix and have no further slash, by key.
func (s *S3) scan(ctx context.Context, prefix string) (map[string]chunks, error) {
	files := map[string]chunks{}
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: prefix}) {
		if object.Err != nil {
			return nil, s.fail("list", prefix, object.Err)
		}
		if strings.HasSuffix(object.Key, "/") {
			continue
		}
		file, start := object.Key, int64(0)
		if m := chunkSuffix.FindStringSubmatch(object.Key); m != nil {
			file = strings.TrimSuffix(file, m[0])
			start, _ = strconv.ParseInt(m[1], 10, 64) // Sixteen digits always fit.
		}
		files[file] = append(files[file], chunk{key: object.Key, start: start, end: start + object.Size})
	}
	for _, cs := range files {
		slices.SortFunc(cs, func(a, b chunk) int { return cmp.Compare(a.start, b.start) })
	}
	// The listing ends quietly when ctx does.
	return files, s.fail("list", prefix, ctx.Err())
}

// find returns the chunks of the file with this key.
func (s *S3) find(ctx context.Context, key string) (chunks, error) {
	files, err := s.scan(ctx, key)
	if err == nil && files[key] == nil {
		err = s.fail("read", key, fs.ErrNotExist)
	}
	return files[key], err
}

// List implements Store.
func (s *S3) List(ctx context.Context, dir string) ([]File, error) {
	dir, err := cleanDir(dir)
	if err != nil {
		return nil, err
	}
	found, err := s.scan(ctx, strings.TrimPrefix(path.Join(s.prefix, dir)+"/", "./"))
	if err != nil {
		return nil, err
	}
	var files []File
	for _, key := range slices.Sorted(maps.Keys(found)) {
		if name := path.Base(key); !strings.HasPrefix(name, tempPrefix) {
			files = append(files, File{Name: name, Size: found[key].size()})
		}
	}
	return files, nil
}

// Stat implements Store.
func (s *S3) Stat(ctx context.Context, name string) (File, error) {
	key, err := s.key(name)
	if err != nil {
		return File{}, err
	}
	cs, err := s.find(ctx, key)
	if err != nil {
		return File{}, err
	}
	return File{Name: path.Base(key), Size: cs.size()}, nil
}

// Open implements Store.
func (s *S3) Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	key, err := s.key(name)
	if err != nil {
		return nil, err
	}
	cs, err := s.find(ctx, key)
	if err != nil {
		return nil, err
	}
	return &reader{ctx: ctx, store: s, key: key, chunks: cs, offset: offset}, nil
}

// Put implements Store.
func (s *S3) Put(ctx context.Context, name string, r io.Reader, size int64) error {
	key, err := s.key(name)
	if err != nil {
		return err
	}
	if err := s.put(ctx, key, r, size); err != nil {
		return err
	}
	files, err := s.scan(ctx, key+"~")
	if err != nil {
		return err
	}
	return s.delete(ctx, files[key])
}

// One append in mergeEvery joins the chunks under mergeBelow bytes at a file's end, so that a
// week of trickling log is read in few requests.
const (
	mergeEvery = 32
	mergeBelow = 1 << 20
)

// Append implements Store. Bytes past a gap are kept, and appear once it is filled.
func (s *S3) Append(ctx context.Context, name string, offset int64, data []byte) error {
	key, err := s.key(name)
	if err != nil {
		return err
	}
	added := ChunkName(key, offset, len(data))
	if err := s.put(ctx, added, bytes.NewReader(data), int64(len(data))); err != nil {
		return err
	}
	if crc32.ChecksumIEEE([]byte(added))%mergeEvery != 0 {
		return nil
	}
	return s.merge(ctx, key)
}

// merge deletes only chunks that a larger one covers, so concurrent merges lose nothing.
func (s *S3) merge(ctx context.Context, key string) error {
	cs, err := s.find(ctx, key)
	if err != nil {
		return err
	}
	size := cs.size()
	var small chunks
	for _, c := range cs {
		if c.end-c.start >= mergeBelow || c.key == key {
			small = nil
		} else if c.end <= size {
			small = append(small, c)
		}
	}
	if len(small) < 2 {
		return nil
	}
	start := small[0].start
	tail := &reader{ctx: ctx, store: s, key: key, chunks: cs, offset: start}
	defer func() { _ = tail.Close() }()
	data := make([]byte, size-start)
	if _, err := io.ReadFull(tail, data); err != nil {
		return err
	}
	merged := ChunkName(key, start, len(data))
	if err := s.put(ctx, merged, bytes.NewReader(data), int64(len(data))); err != nil {
		return err
	}
	return s.delete(ctx, slices.DeleteFunc(small, func(c chunk) bool { return c.key == merged }))
}

// Remove implements Store.
func (s *S3) Remove(ctx context.Context, prefix string) error {
	key, err := s.key(prefix)
	if err != nil {
		return err
	}
	files, err := s.scan(ctx, key)
	if err != nil {
		return err
	}
	doomed := files[key]
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: key + "/", Recursive: true}) {
		if object.Err != nil {
			return s.fail("list", key, object.Err)
		}
		doomed = append(doomed, chunk{key: object.Key})
	}
	return cmp.Or(s.delete(ctx, doomed), ctx.Err())
}

func (s *S3) put(ctx context.Context, key string, r io.Reader, size int64) error {
	_, err := s.client.PutObject(ctx, s.bucket, key, r, size, minio.PutObjectOptions{})
	return s.fail("write", key, err)
}

func (s *S3) get(ctx context.Context, key string, offset int64) (io.ReadCloser, error) {
	var options minio.GetObjectOptions
	if offset > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	body, _, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket, key, options)
	return body, s.fail("read", key, err)
}

func (s *S3) delete(ctx context.Context, cs chunks) (err error) {
	if len(cs) == 0 {
		return nil
	}
	objects := make(chan minio.ObjectInfo, len(cs))
	for _, c := range cs {
		objects <- minio.ObjectInfo{Key: c.key}
	}
	close(objects)
	for failure := range s.client.RemoveObjects(ctx, s.bucket, objects, minio.RemoveObjectsOptions{}) {
		err = s.fail("delete", failure.ObjectName, failure.Err)
	}
	return err
}

// A reader reads a file's chunks in turn.
type reader struct {
	ctx    context.Context
	store  *S3
	key    string
	chunks chunks
	offset int64
	body   io.ReadCloser
	// whole is set once the file's only object has been read: a later version may be shorter.
	whole bool
}

func (r *reader) Read(p []byte) (int, error) {
	for r.body == nil {
		c, ok := r.chunks.at(r.offset)
		if !ok || r.whole {
			return 0, io.EOF
		}
		body, err := r.store.get(r.ctx, c.key, r.offset-c.start)
		if errors.Is(err, fs.ErrNotExist) {
			// A merge has replaced the chunk, unless the store still lists it.
			if fresh, listErr := r.store.find(r.ctx, r.key); listErr == nil && !slices.Contains(fresh, c) {
				r.chunks = fresh
				continue
			}
		}
		if err != nil {
			return 0, err
		}
		r.body, r.whole = body, len(r.chunks) == 1
	}
	n, err := r.body.Read(p)
	r.offset += int64(n)
	if errors.Is(err, io.EOF) {
		err = r.Close()
	}
	return n, r.store.fail("read", r.key, err)
}

func (r *reader) Close() error {
	if r.body == nil {
		return nil
	}
	body := r.body
	r.body = nil
	return body.Close()
}
