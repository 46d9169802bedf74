// Package pause waits in a way that a context can cut short.
package pause

import (
	"context"
	"time"
)

// For returns nil after d, or the reason why ctx ended before that.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
