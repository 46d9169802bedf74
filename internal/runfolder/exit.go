package runfolder

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/trainyard/trainyard/internal/hostlist"
)

// Exit is the job script's own account of how an attempt ended.
type Exit struct {
	Code int
	// Signal is set if the script was told to end, as in "TERM".
	Signal string
	// Warned means that the checkpoint signal was sent.
	Warned bool
	// TimedOut means that the script enforced the time limit.
	TimedOut bool
	Nodes    []string
	// Logs holds the length of each log, by file name, so that a reader knows when it has seen everything.
	Logs map[string]int64
	At   time.Time
}

// Clean reports whether the command ran to its end undisturbed, and exited 0.
func (e *Exit) Clean() bool { return e.Code == 0 && e.Signal == "" && !e.TimedOut }

// ExitFile names the exit record of one launcher: a copy of the script that the scheduler itself started.
func ExitFile(launcher int) string { return "exit." + strconv.Itoa(launcher) }

// CopyExit stores the record that a launcher wrote elsewhere at the given time, once its logs are here.
func (a Attempt) CopyExit(launcher int, record string, at time.Time) error {
	name := a.File(ExitFile(launcher))
	// The lengths are left out: bytes that are not here now never will be.
	if err := os.WriteFile(name+".new", []byte(lengthLine.ReplaceAllString(record, "")), 0o644); err != nil {
		return err
	}
	return errors.Join(os.Chtimes(name+".new", at, at), os.Rename(name+".new", name))
}

var lengthLine = regexp.MustCompile(`(?m)^ *\d.*\n`)

// Exit merges the records of the attempt's launchers. The earliest failure gives the code, and signals to
// launchers that ended after it don't count: those were stopped because of it.
// exit is nil while there is no record, and complete is true once every launcher has written one.
func (a Attempt) Exit(launchers int) (exit *Exit, complete bool, err error) {
	var records []*Exit
	var failedAt time.Time
	for i := range launchers {
		record, err := readExit(a.File(ExitFile(i)))
		if err != nil {
			return nil, false, err
		} else if record == nil {
			continue
		}
		records = append(records, record)
		if exit == nil {
			exit = &Exit{Logs: map[string]int64{}}
		}
		if record.Code != 0 && (exit.Code == 0 || record.At.Before(failedAt)) {
			exit.Code, failedAt = record.Code, record.At
		}
	}
	for _, record := range records {
		if exit.Code != 0 && record.At.After(failedAt) {
			record.Signal = ""
		}
		exit.add(record)
	}
	return exit, len(records) == launchers, nil
}

func (e *Exit) add(record *Exit) {
	e.Signal = max(e.Signal, record.Signal)
	e.Warned = e.Warned || record.Warned
	e.TimedOut = e.TimedOut || record.TimedOut
	e.Nodes = append(e.Nodes, record.Nodes...)
	for name, size := range record.Logs {
		e.Logs[name] = max(e.Logs[name], size)
	}
	if record.At.After(e.At) {
		e.At = record.At
	}
}

func readExit(name string) (*Exit, error) {
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	exit := parseExit(string(data))
	if exit != nil {
		exit.At = info.ModTime()
	}
	return exit, nil
}

// parseExit reads lines of "KEY VALUE" and of "LENGTH LOG". A record counts only once its last line,
// "end", is there, which makes writing it atomic without a rename.
func parseExit(text string) *Exit {
	body, whole := strings.CutSuffix(text, "\nend\n")
	if !whole {
		return nil
	}
	exit := &Exit{Code: -1, Logs: map[string]int64{}}
	for line := range strings.Lines(body) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch key {
		case "exit":
			if code, err := strconv.Atoi(value); err == nil {
				exit.Code = code
			}
		case "signal":
			exit.Signal = value
		case "warned":
			exit.Warned = true
		case "timed-out":
			exit.TimedOut = true
		case "nodes":
			exit.Nodes = hostlist.Expand(value)
		default:
			size, err := strconv.ParseInt(key, 10, 64)
			if log, ok := ParseLog(path.Base(value)); ok && err == nil {
				exit.Logs[log.Name()] = size
			}
		}
	}
	return exit
}
