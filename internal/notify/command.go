package notify

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"syscall"
	"time"
)

// runCommand discards what the command prints, since that may hold a token.
func runCommand(ctx context.Context, command string, input []byte) error {
	cmd := exec.CommandContext(ctx, "bash", "-c", command)
	cmd.Stdin = bytes.NewReader(append(input, '\n'))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	switch code := cmd.ProcessState.ExitCode(); {
	case code == 0:
		return nil
	case code == 126 || code == 127:
		return permanent(fmt.Errorf("the command was not found, or could not be run (%w)", err))
	case ctx.Err() != nil:
		return fmt.Errorf("the command did not end: %w", ctx.Err())
	}
	return fmt.Errorf("the command failed: %w", err)
}
