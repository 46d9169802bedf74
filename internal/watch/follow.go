package watch

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/script"
	"github.com/trainyard/trainyard/internal/verdict"
)

// tick is how often a running attempt's logs are read.
const tick = time.Second

// maxDoubts is how many unexplained failures of a submission make a refusal.
const maxDoubts = 3

// follower weighs the evidence on one attempt until it has ended. Only positive evidence ends it.
type follower struct {
	*Poller
	a     *attempt
	order Order

	// now is a copy of the shared state, taken at the start of each look.
	now   standing
	claim *runfolder.Claim
	exit  *runfolder.Exit
	// recorded means that every launcher has written its exit record.
	recorded bool
	logs     *logs
	// pulse is the script's last sign of life, and pulseSeen when we first saw that one.
	pulse, pulseSeen time.Time
	// hurried is when an early query was last asked for, and hurry the pause before the next.
	hurried time.Time
	hurry   time.Duration
	// unarrived holds submissions that never became jobs, but may have left something on the cluster.
	unarrived []backend.Handle
	// next is how soon to look again without being woken.
	next time.Duration
	news news
}

func (f *follower) follow(outcome *Outcome) {
	for outcome == nil {
		f.next = forever
		evidence, err := f.look()
		if err != nil && f.ctx.Err() == nil {
			f.Log.Warn("could not read the run's folder", zap.String("id", string(f.order.ID)), zap.Error(err))
			f.lookIn(5 * time.Second)
		}
		if evidence != nil {
			outcome = f.settle(*evidence)
		} else if f.report(); !f.sleep(f.next, f.a.wake) {
			return
		}
	}
	f.tidy()
	if f.deliver(*outcome) {
		f.forget(f.a)
	}
}

func (f *follower) lookIn(d time.Duration) { f.next = min(f.next, d) }

func (f *follower) started() bool { return f.claim != nil && !f.claim.Withdrawn() }

// look returns the evidence once the attempt has ended.
func (f *follower) look() (*verdict.Evidence, error) {
	f.mu.Lock()
	f.now = f.a.standing
	f.mu.Unlock()
	// The claim is read after the scheduler's word was taken, so an end is never laid on the wrong job.
	claimErr := f.readClaim()
	f.doom()
	switch {
	case f.started():
	case f.now.refusal != nil:
		return f.now.refusal, nil
	case f.now.submitting:
		return nil, claimErr
	case !f.now.sent() && f.now.Stop != "":
		return &verdict.Evidence{Stop: f.now.Stop, End: verdict.Cancelled}, nil
	case !f.now.sent():
		return nil, claimErr
	}
	if claimErr != nil && f.now.seen.Phase != backend.Ended {
		return nil, claimErr
	}

	if f.started() || f.now.seen.Phase == backend.Ended {
		f.lookIn(tick)
		if err := f.read(); err != nil {
			return nil, err
		}
	}
	if f.recorded && f.exit.Clean() && f.logs.reached(f.exit) {
		// A job that got to its end has succeeded, even if we had just asked it to stop.
		evidence := f.evidence(backend.Status{End: verdict.Exited})
		if evidence.Stop = ""; evidence.Succeeded() && !evidence.Findings.StepStopped {
			return &evidence, nil
		}
	}
	switch seen := f.now.seen; {
	case seen.Phase == backend.Ended:
		return f.ended(seen.Status), nil
	case seen.Phase == backend.Absent && seen.queries > 0:
		return f.absent()
	case seen.Phase == backend.Uncertain && (f.recorded || f.now.Stop != "" || f.claim != nil && !f.started()):
		return f.absent()
	case f.exit != nil || f.now.Stop != "":
		f.askSoon()
	case f.started():
		f.police()
	}
	return nil, nil
}

// readClaim learns who runs the attempt, and follows that job. If the attempt must not start any more,
// it tries to take the claim first.
func (f *follower) readClaim() (err error) {
	if f.claim != nil {
		return nil
	}
	if f.now.Stop != "" || f.now.seen.Phase == backend.Ended {
		f.claim, err = f.order.dir().Withdraw()
	} else {
		f.claim, err = f.order.dir().Claim()
	}
	f.followOwner()
	return err
}

func (f *follower) followOwner() {
	if !f.started() {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	a, owner := f.a, backend.Handle{Batch: f.claim.Batch, Index: f.claim.Index, ID: f.claim.ID}
	a.started = f.claim.At
	if a.Handle != owner {
		if a.sent() && a.Handle.Batch != owner.Batch && !a.submitting {
			f.strays = append(f.strays, a.handle())
		}
		f.rebind(a, owner)
		a.run.unsent = trouble{}
		a.markTried()
	}
	f.now = a.standing
}

// doom has the scheduler cancel a job that we have stopped.
func (f *follower) doom() {
	if f.now.Stop == "" || f.now.doomed {
		return
	}
	f.mu.Lock()
	f.a.doomed = true
	f.mu.Unlock()
	f.querySoon.ring()
}

// read takes in the exit record and then the logs, so that the logs are never older than the record.
func (f *follower) read() (err error) {
	if f.logs == nil {
		if f.logs, err = f.openLogs(); err != nil {
			return err
		}
	}
	if !f.recorded {
		launchers := 1
		if f.traits.LauncherPerNode {
			launchers = f.logs.job.Resources.Nodes
		}
		if f.exit, f.recorded, err = f.order.dir().Exit(launchers); err != nil {
			return err
		}
	}
	f.logs.tail.Thorough = f.exit != nil && !f.logs.reached(f.exit) || !f.recorded && f.now.seen.Phase == backend.Ended
	return f.logs.read(f.ctx)
}

// askSoon asks for an early query, less and less often.
func (f *follower) askSoon() {
	if wait := f.hurry - time.Since(f.hurried); wait > 0 {
		f.lookIn(wait)
		return
	}
	f.querySoon.ring()
	f.hurried, f.hurry = time.Now(), min(max(f.hurry*3/2, 50*time.Millisecond), f.traits.Interval)
	f.lookIn(f.hurry)
}

// police stops a running job that has hung, or that early stopping has given up on.
func (f *follower) police() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.now.seen.Phase == backend.Queued || f.outage.text != "" {
		f.logs.heard = time.Now() // suspended, or we could be the ones who can't hear
	}
	switch hang := f.logs.job.Hang; {
	case f.logs.outrun:
		f.stopLocked(verdict.StopEarly, f.a)
	case hang > 0 && time.Since(f.logs.heard) >= hang:
		f.stopLocked(verdict.StopHang, f.a)
	}
}

// absent decides what to make of a job that the scheduler does not list.
func (f *follower) absent() (*verdict.Evidence, error) {
	seen := f.now.seen
	unlisted := seen.last.Sub(seen.first)
	switch {
	case f.recorded:
		return f.ended(backend.Status{End: verdict.Exited, Ended: f.exit.At}), nil
	case f.started():
		return f.silent(), nil
	case f.claim != nil: // withdrawn, so it can never run
		return f.lost(), nil
	case f.now.Handle.ID == "" && seen.queries > 1 && unlisted >= f.Patience.Unsent:
		f.sendAgain()
	case f.now.Handle.ID == "":
		f.askSoon()
	case seen.queries > 1 && (seen.End != "" || unlisted >= f.Patience.Lost):
		var err error
		if f.claim, err = f.order.dir().Withdraw(); err != nil {
			return nil, err
		}
		f.followOwner()
		f.lookIn(0)
	}
	return nil, nil
}

// silent gives up a started job that is not listed, once its script has stopped showing signs of life.
func (f *follower) silent() *verdict.Evidence {
	patience, pulse := f.Patience.Lost, f.order.dir().Pulse()
	if pulse.IsZero() {
		patience *= 10 // there is no pulse while the code is copied and the image imported
	}
	if f.now.Stop != "" {
		_ = f.order.dir().Revoke()
		patience = min(patience, script.Grace+2*tick)
	}
	if !pulse.Equal(f.pulse) || f.pulseSeen.Before(f.now.seen.first) {
		f.pulse, f.pulseSeen = pulse, time.Now()
	}
	if f.now.seen.last.Sub(f.pulseSeen) < patience {
		return nil
	}
	return f.lost()
}

func (f *follower) lost() *verdict.Evidence {
	f.mu.Lock()
	f.strays = append(f.strays, f.a.handle()) // in case the scheduler has it after all
	f.mu.Unlock()
	status := backend.Status{End: verdict.Lost, Detail: "the scheduler no longer lists job " + f.now.Handle.ID}
	if f.now.seen.End != "" && !f.started() {
		status = f.now.seen.Status
	}
	evidence := f.evidence(status)
	return &evidence
}

// sendAgain holds an attempt whose submission turned out not to have arrived.
func (f *follower) sendAgain() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unarrived = append(f.unarrived, f.a.handle())
	f.rebind(f.a, backend.Handle{})
	f.hurry = 0
	f.a.wake.ring()
	if f.a.doubts >= maxDoubts {
		f.a.refuse(verdict.Rejected, f.a.doubt)
		return
	}
	f.a.run.held = append(f.a.run.held, f.a)
	f.submitSoon.ring()
}

// ended handles a job that the scheduler has given up. It returns nil while there is reason to wait.
func (f *follower) ended(status backend.Status) *verdict.Evidence {
	f.mu.Lock()
	f.free(f.a)
	f.mu.Unlock()
	if f.started() && !f.recorded {
		_ = f.order.dir().Revoke()
		// Tasks on a node that the scheduler has lost can still be running. Give them time to obey.
		if status.End == verdict.NodeFailure && time.Since(f.now.seen.first) < min(script.Grace+2*tick, f.Patience.Lost) {
			return nil
		}
	}
	evidence := f.evidence(status)
	if !f.logsMayFollow(evidence) || status.LogsComplete {
		return &evidence
	}
	// Two clocks have to agree that the end is long past, since either could be off.
	end := f.now.seen.first
	if f.exit != nil && !status.Ended.IsZero() {
		end = f.exit.At
		if status.Ended.After(end) {
			end = status.Ended
		}
	}
	if time.Since(end) >= f.traits.LogLag || time.Since(f.now.seen.first) >= f.traits.LogLag {
		return &evidence
	}
	if f.traits.Changed != nil {
		f.askSoon()
	}
	return nil
}

// logsMayFollow reports whether bytes that are still on their way could change the verdict.
func (f *follower) logsMayFollow(e verdict.Evidence) bool {
	switch {
	case e.Stop != "":
		return false
	case f.exit != nil && !f.logs.reached(f.exit):
		return true
	case e.End != verdict.Exited:
		return false
	case f.started() && f.exit == nil && e.ExitCode != nil && *e.ExitCode < 128:
		return true // the script was not killed, so it has written a record
	}
	missing := len(e.Findings.Missing) > 0
	e.Findings.Missing = nil
	return missing && e.Succeeded()
}

// evidence joins the scheduler's word with the script's own record and the logs.
func (f *follower) evidence(status backend.Status) verdict.Evidence {
	e := verdict.Evidence{
		Stop: f.now.Stop, End: status.End, Detail: status.Detail,
		ExitCode: status.ExitCode, Nodes: status.Nodes, FailedNode: status.FailedNode,
	}
	if len(e.Nodes) == 0 {
		e.Nodes = f.now.seen.Nodes
	}
	if f.logs != nil {
		f.logs.describe(&e)
	}
	if exit := f.exit; exit == nil {
		e.Warned = f.order.dir().Warned()
	} else {
		e.Signal, e.Warned = exit.Signal, exit.Warned
		if f.recorded || exit.Code != 0 {
			e.ExitCode = &exit.Code
		}
		if len(e.Nodes) == 0 && f.recorded {
			e.Nodes = exit.Nodes
		}
		// With no word from the scheduler, a TERM that came after the limit was the limit.
		overran := f.started() && exit.Signal != "" && e.TimeLimit > 0 && exit.At.Sub(f.claim.At) >= e.TimeLimit
		if e.End == verdict.Exited && (exit.TimedOut || overran) {
			e.End, e.Detail = verdict.TimeLimit, ""
		}
	}
	if !f.started() && e.End == verdict.Exited && (e.ExitCode == nil || *e.ExitCode == 0) {
		e.End, e.ExitCode, e.Detail = verdict.Lost, nil, "the job ended before its script started"
	}
	if !f.recorded {
		if _, err := os.Stat(f.order.Folder.File(runfolder.ManifestFile)); errors.Is(err, fs.ErrNotExist) {
			e.End, e.Detail = verdict.BadSetup, deleted(f.a.run)
		}
	}
	return e
}
