package kubernetes

import "time"

// SetURLLife shortens the life of signed URLs. Call it before the first submission.
func (b *Backend) SetURLLife(life time.Duration) { b.site.TTL = life }
