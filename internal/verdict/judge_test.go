package verdict

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

func TestJudge(t *testing.T) {
	const done = "`Trainer.fit` stopped: `max_steps=100` reached.\n"
	plain := &spec.Job{}
	marked := &spec.Job{
		Success:    spec.Success{Stderr: []string{`max_steps=\d+. reached`}},
		Checkpoint: &spec.Checkpoint{Stopped: "exiting program after"},
	}
	ruled := &spec.Job{Retry: spec.Retry{Rules: []spec.Rule{
		{Pattern: "bad mount", Class: "mount", Action: run.Exclude}, {Pattern: "out of memory|oom_kill", Class: "mine", Action: run.Retry},
	}}}
	stderr := func(text string) logs { return logs{{Stderr, 0, text}} }
	exit := func(code int) Evidence { return Evidence{End: Exited, ExitCode: &code} }
	with := func(e Evidence, change func(*Evidence)) Evidence { change(&e); return e }
	warned := func(e *Evidence) { e.Warned, e.Signal = true, "USR1" }
	ignoring := func(e *Evidence) { e.IgnoreExitCode = true }

	for name, c := range map[string]struct {
		job  *spec.Job
		e    Evidence
		logs logs
		// want is the state, class, action and node; says is part of the reason or the evidence.
		want, says string
	}{
		"clean":                   {plain, exit(0), stderr(oom + step), "succeeded", ""},
		"marker":                  {marked, exit(0), logs{{Stderr, 1, "100%|##|" + done}}, "succeeded", ""},
		"marker on two lines":     {marked, exit(0), stderr("trainer.max_steps=100\nmaximum retries reached\n"), "failed missing-marker retry", "max_steps"},
		"marker in other streams": {marked, exit(0), logs{{Stdout, 0, done}, {Launcher, 0, done}}, "failed missing-marker retry", "stderr file is missing"},
		"marker, then exit 1":     {marked, exit(1), stderr(done), "failed unknown retry", "training had finished"},
		"ignored exit code":       {marked, with(exit(1), ignoring), stderr(done), "succeeded", ""},
		"ignored, no marker":      {marked, with(exit(1), ignoring), stderr(""), "failed missing-marker retry", "exit code 1"},
		"swallowed exit code":     {marked, exit(0), stderr(oom), "failed cuda-oom stop", "CUDA out of memory"},
		"trapped TERM":            {plain, with(exit(0), func(e *Evidence) { e.Signal = "TERM" }), nil, "failed unknown retry", "SIGTERM"},
		"no exit code":            {plain, Evidence{End: Exited}, nil, "failed unknown retry", "no exit code"},
		"exit 1":                  {plain, exit(1), logs{{Stderr, 0, "no such dataset\n\n"}, {Launcher, 0, "srun: error: a: task 0: Exited with exit code 1\n"}}, "failed unknown retry", "no such dataset"},
		"exit 137":                {plain, exit(137), nil, "failed unknown retry", "exit code 137, SIGKILL"},
		"exit 127":                {plain, exit(127), stderr("sh: 1: trian: not found\n"), "failed program-error stop", "trian"},
		"exception":               {plain, exit(1), stderr(traceback + badValue), "failed unknown retry", "raised ValueError (exit code 1)"},
		"srun's own error":        {plain, exit(1), logs{{Launcher, 0, "srun: error: Unable to create step for job 7\n"}}, "failed unknown retry", "Unable to create step"},
		"no pyxis":                {plain, exit(255), logs{{Launcher, 0, "srun: unrecognized option '--container-image=x'\nTry \"srun --help\" for more information\n"}}, "failed image stop", "srun: unrecognized"},

		"root on another node":    {plain, exit(1), logs{{Stderr, 0, watchdog}, {Stdout, 1, ecc}}, "failed gpu-fault exclude b", "ECC"},
		"exception on another":    {plain, exit(1), logs{{Stderr, 0, watchdog}, {Stderr, 1, traceback + badValue}}, "failed unknown retry", "shard 7"},
		"caught on stdout":        {plain, exit(1), logs{{Stdout, 0, noModule}, {Stderr, 0, traceback + badValue}}, "failed unknown retry", "shard 7"},
		"caught, steps on stdout": {plain, exit(1), logs{{Stdout, 0, step}, {Stderr, 0, traceback + noModule + watchdog}}, "failed network retry", "Watchdog"},
		"caught root, complaint":  {plain, exit(1), logs{{Stdout, 0, oom + step}, {Stderr, 0, "fatal: no dataset\n"}}, "failed unknown retry", "no dataset"},
		"caught root, last words": {plain, exit(3), logs{{Stderr, 0, oom + step + "no such dataset\n"}}, "failed unknown retry", "no such dataset"},
		"import error, yet steps": {plain, exit(1), logs{{Stdout, 0, step}, {Stderr, 0, traceback + noModule}}, "failed program-error retry", "apex"},
		"shell went on":           {plain, exit(2), stderr("sh: module: command not found\nbad thing\n"), "failed unknown retry", "bad thing"},
		"own rule first":          {ruled, exit(1), stderr(oom), "failed mine retry", "CUDA"},
		"own rules in order":      {ruled, exit(1), logs{{Stderr, 0, oom}, {Stderr, 1, "bad mount\n"}}, "failed mount exclude b", "bad mount"},
		"own rule, success":       {ruled, exit(0), stderr(oom), "succeeded", ""},
		"own rule, host memory":   {ruled, Evidence{End: OutOfMemory}, stderr("oom_kill\n"), "failed mine retry", ""},

		"time limit, exit 0":    {plain, Evidence{End: TimeLimit, ExitCode: new(0), TimeLimit: 2 * time.Hour}, nil, "failed time-limit stop", "limit of 2h"},
		"time limit in the log": {marked, with(exit(0), func(e *Evidence) { e.Signal = "TERM" }), logs{{Launcher, 0, "*** JOB 1 ON a CANCELLED AT 1 DUE TO TIME LIMIT ***\n"}}, "failed time-limit resume", "DUE TO"},
		"preempted":             {ruled, Evidence{End: Preempted}, stderr(oom), "failed preempted resume", ""},
		"scancel":               {plain, Evidence{End: Cancelled, Detail: "CANCELLED by 1234"}, stderr(watchdog), "cancelled stop", "by 1234"},
		"node failure":          {plain, Evidence{End: NodeFailure, FailedNode: "b"}, nil, "failed node-failure exclude b", ""},
		"node named in the log": {plain, Evidence{End: NodeFailure}, logs{{Launcher, 0, "srun: error: Node failure on b\n"}}, "failed node-failure exclude b", ""},
		"reporter is spared":    {plain, Evidence{End: NodeFailure}, stderr("*** JOB 1 ON a CANCELLED AT 1 DUE TO NODE FAILURE ***\n"), "failed node-failure exclude", ""},
		"host memory":           {plain, Evidence{End: OutOfMemory}, stderr(watchdog), "failed host-oom stop", ""},
		"lost":                  {plain, Evidence{End: Lost}, nil, "failed lost retry", ""},
		"rejected":              {plain, Evidence{End: Rejected, Detail: "sbatch: error:\nInvalid account"}, nil, "failed submit-rejected stop", "error: Invalid account"},
		"bad image":             {plain, Evidence{End: BadImage, Detail: "ImagePullBackOff"}, nil, "failed image stop", "ImagePullBackOff"},
		"bad setup":             {plain, Evidence{End: BadSetup, Detail: `secret "x" not found`}, nil, "failed submit-rejected stop", "not found"},

		"cancel":          {plain, Evidence{Stop: StopCancel, End: TimeLimit}, stderr(oom), "cancelled stop", ""},
		"cancel too late": {plain, with(exit(0), func(e *Evidence) { e.Stop = StopCancel }), nil, "succeeded", ""},
		"cancel trapped":  {plain, with(exit(0), func(e *Evidence) { e.Stop, e.Signal = StopCancel, "TERM" }), nil, "cancelled stop", ""},
		"early stop":      {plain, Evidence{Stop: StopEarly, End: Cancelled}, nil, "stopped early-stop stop", ""},
		"target":          {plain, Evidence{Stop: StopTarget, End: Cancelled}, nil, "stopped stop", "target"},
		"hang":            {plain, Evidence{Stop: StopHang, End: Cancelled, Hang: 45 * time.Minute}, logs{{Launcher, 0, "*** JOB 1 ON a CANCELLED AT 1 ***\n"}}, "failed hang retry", "for 45m"},
		"hang on a fault": {plain, Evidence{Stop: StopHang, End: Cancelled}, logs{{Stderr, 1, ecc}, {Launcher, 0, "*** JOB 1 ON a CANCELLED AT 1 ***\n"}}, "failed gpu-fault exclude b", "ECC"},

		"warned, finished":   {marked, with(exit(0), warned), stderr(done), "succeeded", ""},
		"warned, saved":      {marked, with(exit(0), warned), stderr(oom), "failed time-limit resume", ""},
		"warned, no markers": {&spec.Job{Checkpoint: &spec.Checkpoint{}}, with(exit(0), warned), nil, "failed time-limit resume", ""},
		"warned, died":       {marked, with(exit(138), warned), stderr(traceback + badValue + watchdog), "failed time-limit resume", ""},
		"warned, root cause": {marked, with(exit(1), warned), stderr("OSError: Disk quota exceeded\n"), "failed disk stop", ""},
		"stopped on purpose": {marked, exit(0), logs{{Stdout, 0, "exiting program after 230 minutes\n"}, {Stderr, 0, done}}, "failed time-limit resume", ""},
	} {
		c.e.Findings, c.e.Nodes, c.e.Checkpoint = read(t, c.job, c.logs), []string{"a", "b"}, c.job.Checkpoint != nil
		v := Judge(c.e)
		got := strings.Join(strings.Fields(fmt.Sprint(v.State, " ", v.Class, " ", v.Action, " ", v.Node)), " ")
		if got != c.want || !strings.Contains(v.Reason+"\n"+v.Evidence, c.says) || c.e.Succeeded() != (v.State == run.Succeeded) {
			t.Errorf("%s: got %+v, want %s with %q", name, v, c.want, c.says)
		}
	}
}

func failure(t *testing.T, log string) Verdict {
	t.Helper()
	return Judge(Evidence{End: Exited, ExitCode: new(1), Findings: read(t, &spec.Job{}, logs{{Stderr, 0, log}})})
}

func TestSharedCauses(t *testing.T) {
	a, b := failure(t, "/runs/x/1/job.sh: line 4: trian: command not found\n"), failure(t, " 3: /runs/x/27/job.sh: line 9: trian: command not found\n")
	if !a.Shared || a.Signature != b.Signature {
		t.Errorf("got %+v and %+v", a, b)
	}
	if a, b = failure(t, noModule), failure(t, strings.Replace(noModule, "apex", "lion", 1)); !a.Shared || a.Signature == b.Signature {
		t.Errorf("got %+v and %+v", a, b)
	}
	for _, log := range []string{oom, ecc, badValue, "found NaN in local grad norm\n", ""} {
		if v := failure(t, log); v.Shared {
			t.Errorf("%q: got %+v", log, v)
		}
	}
}
