package slurm

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/script"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// adapt fits the job script to Slurm. One task with no container runs in the batch shell itself,
// which is much cheaper than a step, and leaves the job free to call srun.
func (s site) adapt(task backend.Task) backend.Task {
	job := task.Job
	// Slurm counts in minutes and can overrun by more. Otherwise the limit is left to it, so that an admin can extend it.
	task.SchedulerKeepsTime = job.Resources.Time%time.Minute == 0 && job.Sweep.Budget.GPUHours == 0
	task.Hooks = jobHook
	if job.Resources.Nodes*job.Resources.Tasks == 1 && job.Image == "" && len(job.Slurm.Srun) == 0 {
		return task
	}
	srun := []string{
		"--nodes=" + strconv.Itoa(job.Resources.Nodes),
		"--ntasks=" + strconv.Itoa(job.Resources.Nodes*job.Resources.Tasks),
		"--ntasks-per-node=" + strconv.Itoa(job.Resources.Tasks),
		"--export=ALL",
		"--kill-on-bad-exit=1",
		"--wait=0",
	}
	var prepare string
	var command []string
	own := job.Slurm.Srun
	switch s.container(job) {
	case spec.Pyxis:
		prepare, srun = pyxis(task, srun)
	case spec.Apptainer:
		prepare, command = apptainer(task, cmp.Or(s.apptainer, "apptainer"))
		own = withoutTranslated(own)
	}
	task.Hooks += fmt.Sprintf(stepHook, prepare,
		script.Words(lastWins(append(srun, own...))...),
		script.Words(append(command, "bash", task.Path(), "ty_step")...))
	return task
}

// jobHook is for every job. Slurm can signal the commands first, and they can exit 0 before the script has heard.
// But it writes its notice before it signals anything. A second copy of the job would share the log, hence the id.
const jobHook = `ty_hosts=${SLURM_JOB_NODELIST-} ty_scheduled_end=${SLURM_JOB_END_TIME-} ty_broadcast=TERM
ty_condemned() {
	local log=$ty_dir/` + runfolder.LauncherLog + `
	[[ -s $log ]] && grep -qE "(JOB|STEP) $SLURM_JOB_ID[. ].* CANCELLED AT " "$log"
}
`

// stepHook starts the tasks with srun. Slurm 22.05 does not hand --cpus-per-task down to it.
const stepHook = `ty_start() {
%s	if [[ ${SLURM_CPUS_PER_TASK-} ]]; then export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK; fi
	srun %s \
		%s &
	ty_children=($!)
	ty_wait $!
}
ty_relay() { [[ $1 == TERM ]] || kill -s "$1" "${ty_children[@]}" 2>/dev/null; }
ty_step() {
	ty_broadcast='TERM USR1 USR2'
	ty_task "$SLURM_NODEID" "$SLURM_LOCALID"
}
`

// lastWins drops each --option that a later one of the same name, or its --no- form, replaces.
func lastWins(args []string) []string {
	var kept []string
	for i, arg := range args {
		name, _, valued := strings.Cut(arg, "=")
		alone := valued || i+1 == len(args) || strings.HasPrefix(args[i+1], "-")
		replaced := slices.ContainsFunc(args[i+1:], func(later string) bool {
			return strings.Replace(later, "--no-", "--", 1) == strings.Replace(name, "--no-", "--", 1) || strings.HasPrefix(later, name+"=")
		})
		if !strings.HasPrefix(arg, "--") || !alone || !replaced {
			kept = append(kept, arg)
		}
	}
	return kept
}

// mounts lists what a container must see: the job's folder, its output, what it links to, and the user's mounts.
func mounts(task backend.Task) string {
	own := []string{string(task.Folder)}
	if !strings.HasPrefix(task.Output, string(task.Folder)+"/") {
		own = append(own, task.Output)
	}
	for _, link := range task.Job.Links {
		own = append(own, path.Join(task.Job.Code.Dir, link))
	}
	for i, dir := range own {
		own[i] = dir + ":" + dir
	}
	return strings.Join(append(own, task.Job.Mounts...), ",")
}

func pyxis(task backend.Task, srun []string) (prepare string, args []string) {
	image := enrootName(task.Job.Image)
	if cached := cachedImage(task, ".sqsh"); cached != "" {
		prepare = importOnce(cached, `enroot import --output "$new" `+script.Quote("docker://"+image))
		image = cached
	}
	// The script sets the job's variables inside the container. Enroot's own hooks read some before that.
	var names []string
	for _, name := range slices.Sorted(maps.Keys(task.Job.Env)) {
		if value := task.Job.Env[name]; !value.Expand && name != "PATH" && name != "HOME" && !strings.HasPrefix(name, "LD_") {
			names = append(names, name)
			prepare += "\texport " + name + "=" + script.Quote(value.Text) + "\n"
		}
	}
	return prepare, append(srun,
		"--container-image="+image,
		"--container-mounts="+mounts(task),
		"--container-env="+strings.Join(append(names, "MASTER_ADDR"), ","))
}

func apptainer(task backend.Task, program string) (prepare string, command []string) {
	image := task.Job.Image
	if !isFile(image) && !strings.Contains(image, "://") {
		image = "docker://" + strings.Replace(image, "#", "/", 1)
	}
	if cached := cachedImage(task, ".sif"); cached != "" {
		prepare = importOnce(cached, program+` pull "$new" `+script.Quote(image))
		image = cached
	}
	command = []string{program, "exec", "--bind", mounts(task)}
	if task.Job.Resources.GPUs > 0 {
		command = append(command, "--nv")
	}
	for _, arg := range lastWins(task.Job.Slurm.Srun) {
		if flag := inApptainer[arg]; flag != "" {
			command = append(command, flag)
		}
	}
	return prepare, append(command, image)
}

// inApptainer translates the pyxis options that presets set, so that those also work where there is only Apptainer.
var inApptainer = map[string]string{
	"--no-container-mount-home": "--no-home",
	"--container-mount-home":    "",
	"--container-writable":      "--writable-tmpfs",
}

func withoutTranslated(srun []string) []string {
	return slices.DeleteFunc(slices.Clone(srun), func(arg string) bool {
		_, translated := inApptainer[arg]
		return translated
	})
}

func isFile(image string) bool { return strings.HasPrefix(image, "/") }

// enrootName writes REGISTRY/IMAGE as REGISTRY#IMAGE. Enroot would look for the first on Docker Hub.
func enrootName(image string) string {
	image = strings.TrimPrefix(image, "docker://")
	registry, rest, found := strings.Cut(image, "/")
	if !found || strings.Contains(image, "#") || (!strings.ContainsAny(registry, ".:") && registry != "localhost") {
		return image
	}
	if registry == "docker.io" {
		return rest
	}
	return registry + "#" + rest
}

// cachedImage is where the cluster keeps its import of the job's image, or empty if it keeps none.
// The tag "latest" moves, so each run imports that afresh.
func cachedImage(task backend.Task, extension string) string {
	image := task.Job.Image
	if isFile(image) || !task.Job.Slurm.CacheImage {
		return ""
	}
	key, name := image, path.Base(image)
	if !strings.Contains(name, ":") || strings.HasSuffix(name, ":latest") {
		key += string(task.Run)
	}
	sum := sha256.Sum256([]byte(key))
	return path.Join(task.Run.Root(), "images", fmt.Sprintf("%s-%x%s", run.Slug(name, 60), sum[:6], extension))
}

// importOnce has the first job import the image on its node, while the others wait. Login nodes often can't.
// Where the disk has no locks, several import it and the last wins.
func importOnce(cached, command string) string {
	return fmt.Sprintf(`	local image=%s
	[[ -e $image ]] || (
		new=$image.$SLURM_JOB_ID
		trap 'rm -f "$new"' EXIT
		mkdir -p "${image%%/*}" && exec 9>"$image.lock" || exit
		flock 9
		[[ -e $image ]] || { %s && mv "$new" "$image"; } || { echo "trainyard: failed to import the image" >&2; exit 1; }
	) || return
`, script.Quote(cached), command)
}
