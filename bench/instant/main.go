// Instant is the embedded server with one change: jobs on the cluster named "instant" end the moment that they are
// submitted. What is left is Trainyard's own cost for each trial. The real CLI can talk to it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime/pprof"
	"time"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/local"
	"github.com/trainyard/trainyard/internal/logging"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/spec"
	"github.com/trainyard/trainyard/starter"
	"github.com/trainyard/trainyard/worker"
)

func main() {
	profile := flag.String("profile", "", "write a CPU profile to this `file`")
	flag.Parse()
	if err := serve(*profile); err != nil {
		log.Fatal(err)
	}
}

func serve(profile string) error {
	if profile != "" {
		file, err := os.Create(profile)
		if err = errors.Join(err, pprof.StartCPUProfile(file)); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	// It claims to be newer than any CLI, which would otherwise replace it.
	client, err := starter.New(starter.Program{Version: "instant", Built: time.Now().AddDate(1, 0, 0)})
	if err != nil {
		return err
	}
	client.Log = logging.New(os.Stderr, zap.WarnLevel, true)
	client.NewBackend = func(cluster *spec.Cluster, log *zap.Logger) (backend.Backend, error) {
		if cluster.Name == "instant" {
			return instant{local.New()}, nil
		}
		return worker.NewBackend(cluster, log)
	}
	return client.Serve(context.Background())
}

// instant writes what a job's script would have written, and runs nothing.
type instant struct{ backend.Backend }

func (instant) Split(_ context.Context, tasks []backend.Task) [][]backend.Task {
	return [][]backend.Task{tasks}
}

func (instant) Submit(_ context.Context, batch backend.Batch) ([]string, error) {
	ids := make([]string, len(batch.Tasks))
	for i, task := range batch.Tasks {
		ids[i] = string(task.Token)
		_, trial := task.ID.Split()
		_, err := task.Dir().ClaimFor(batch.Name, i, ids[i], time.Now())
		err = errors.Join(err,
			os.WriteFile(task.Dir().File(runfolder.Log{Stream: runfolder.Stdout}.Name()), fmt.Appendln(nil, "loss", trial%977), 0o644),
			os.WriteFile(task.Dir().File(runfolder.ExitFile(0)), []byte("exit 0\nend\n"), 0o644))
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
}
