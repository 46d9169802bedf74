package spec

import "sync"

// recent remembers a bounded number of results by their source text.
type recent[T any] struct {
	mu      sync.Mutex
	results map[string]T
}

func (r *recent[T]) get(source string, compute func() (T, error)) (T, error) {
	const most = 512
	r.mu.Lock()
	defer r.mu.Unlock()
	if result, found := r.results[source]; found {
		return result, nil
	}
	result, err := compute()
	if err == nil {
		if r.results == nil || len(r.results) >= most {
			r.results = map[string]T{}
		}
		r.results[source] = result
	}
	return result, err
}
