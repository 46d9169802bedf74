package local

import (
	"time"

	"golang.org/x/sys/unix"
)

// bootTime is when the machine started, or later by the time that it has spent asleep.
// It is taken once, so that a later sleep is not mistaken for a restart.
var bootTime = func() time.Time {
	var up unix.Timespec
	if unix.ClockGettime(unix.CLOCK_MONOTONIC, &up) != nil {
		return time.Time{}
	}
	return time.Now().Add(-time.Duration(up.Nano()))
}()
