package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
)

// remembered is how long a feed keeps the last state of a deleted object.
const remembered = 10 * time.Minute

// feed is an informer that knows when it is out of date, and that remembers how deleted objects ended.
// It is both the source and the store of a cache.Reflector.
type feed[T any] struct {
	resource dynamic.ResourceInterface
	filter   metav1.ListOptions
	// group gives the key by which an object is looked up.
	group   func(*unstructured.Unstructured) string
	changed func()

	mu     sync.Mutex
	groups map[string]map[types.UID]seen[T]
	// watching is closed while a watch is open. failure is why none is, if that is known.
	watching chan struct{}
	failure  error
}

// seen is an object as it was last seen.
type seen[T any] struct {
	object *T
	at     time.Time
	gone   bool
}

func (f *feed[T]) start(ctx context.Context, group *sync.WaitGroup) {
	f.groups, f.watching = map[string]map[types.UID]seen[T]{}, make(chan struct{})
	reflector := cache.NewReflectorWithOptions(f, &unstructured.Unstructured{}, f, cache.ReflectorOptions{})
	group.Go(func() { reflector.RunWithContext(ctx) })
}

// current returns nil if the feed is up to date. It waits for a watch that is merely being opened.
func (f *feed[T]) current(ctx context.Context) error {
	for range patience / (50 * time.Millisecond) {
		f.mu.Lock()
		watching, failure := f.watching, f.failure
		f.mu.Unlock()
		if failure != nil {
			return failure
		}
		select {
		case <-watching:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
	return errors.New("the API server does not answer")
}

// get returns a group as the feed has it.
func (f *feed[T]) get(key string) map[types.UID]seen[T] {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.groups[key])
}

// fetch returns an attempt's objects as the API server has them now, with those that the feed saw go.
func (f *feed[T]) fetch(ctx context.Context, token string) (map[types.UID]seen[T], error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	group := map[types.UID]seen[T]{}
	for uid, last := range f.get(token) {
		last.gone = true
		group[uid] = last
	}
	list, err := f.resource.List(ctx, metav1.ListOptions{LabelSelector: tokenLabel + "=" + token})
	if err != nil {
		return nil, err
	}
	for _, item := range list.Items {
		if group[item.GetUID()], err = decode[T](&item); err != nil {
			return nil, err
		}
	}
	return group, nil
}

func decode[T any](object *unstructured.Unstructured) (seen[T], error) {
	// These are most of an object's size, and we never read them.
	unstructured.RemoveNestedField(object.Object, "metadata", "managedFields")
	unstructured.RemoveNestedField(object.Object, "spec", "containers")
	s := seen[T]{object: new(T), at: time.Now()}
	return s, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, s.object)
}

// IsWatchListSemanticsUnSupported has the reflector list before it watches, so that an open watch means a full cache.
func (*feed[T]) IsWatchListSemanticsUnSupported() bool { return true }

// ListWithContext implements cache.ListerWithContext. It never accepts an API server's own, possibly older, cache.
func (f *feed[T]) ListWithContext(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	options.LabelSelector, options.FieldSelector, options.ResourceVersion = f.filter.LabelSelector, f.filter.FieldSelector, ""
	list, err := f.resource.List(ctx, options)
	f.note(err)
	return list, err
}

// WatchWithContext implements cache.WatcherWithContext.
func (f *feed[T]) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.LabelSelector, options.FieldSelector = f.filter.LabelSelector, f.filter.FieldSelector
	watcher, err := f.resource.Watch(ctx, options)
	if f.note(err); err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	close(f.watching)
	return openWatch{watcher, sync.OnceFunc(func() {
		watcher.Stop()
		f.mu.Lock()
		defer f.mu.Unlock()
		f.watching = make(chan struct{})
	})}, nil
}

// List implements cache.Lister.
func (f *feed[T]) List(options metav1.ListOptions) (runtime.Object, error) {
	return f.ListWithContext(context.Background(), options)
}

// Watch implements cache.Watcher.
func (f *feed[T]) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return f.WatchWithContext(context.Background(), options)
}

type openWatch struct {
	watch.Interface
	stop func()
}

func (w openWatch) Stop() { w.stop() }

func (f *feed[T]) note(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if (err == nil) != (f.failure == nil) {
		defer f.changed()
	}
	f.failure = err
}

// Add implements cache.ReflectorStore.
func (f *feed[T]) Add(object any) error { return f.put(object, false) }

// Update implements cache.ReflectorStore.
func (f *feed[T]) Update(object any) error { return f.put(object, false) }

// Delete implements cache.ReflectorStore.
func (f *feed[T]) Delete(object any) error { return f.put(object, true) }

// Resync implements cache.ReflectorStore.
func (*feed[T]) Resync() error { return nil }

// Replace implements cache.ReflectorStore. What the new list lacks was deleted while no watch was open.
func (f *feed[T]) Replace(objects []any, _ string) error {
	began := time.Now()
	for _, object := range objects {
		if err := f.put(object, false); err != nil {
			f.note(err)
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for key, group := range f.groups {
		for uid, last := range group {
			if !last.gone && last.at.Before(began) {
				last.gone = true
				f.set(key, uid, last)
			}
		}
	}
	return nil
}

func (f *feed[T]) put(object any, gone bool) error {
	raw := object.(*unstructured.Unstructured)
	now, err := decode[T](raw)
	if err != nil {
		return fmt.Errorf("read %s %s: %w", raw.GetKind(), raw.GetName(), err)
	}
	now.gone = gone
	f.mu.Lock()
	defer f.mu.Unlock()
	f.set(f.group(raw), raw.GetUID(), now)
	return nil
}

func (f *feed[T]) set(key string, uid types.UID, now seen[T]) {
	if f.groups[key] == nil {
		f.groups[key] = map[types.UID]seen[T]{}
	}
	f.groups[key][uid] = now
	f.changed()
	if now.gone {
		time.AfterFunc(remembered, func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			if delete(f.groups[key], uid); len(f.groups[key]) == 0 {
				delete(f.groups, key)
			}
		})
	}
}
