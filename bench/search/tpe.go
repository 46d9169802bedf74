package main

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/trainyard/trainyard/internal/sweep"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

const searchTrials = 100

//go:embed peer.py
var peerScript string

// problem is a standard test function on the unit cube, less its minimum. peer.py has the same ones.
type problem struct {
	name       string
	dimensions int
	regret     func(x spec.Point) float64
}

func branin(x spec.Point) float64 {
	a, b := 15*x[0]-5, 15*x[1]
	return math.Pow(b-5.1*a*a/(4*math.Pi*math.Pi)+5*a/math.Pi-6, 2) + 10*(1-1/(8*math.Pi))*math.Cos(a) + 10 - 0.397887
}

func hartmann(x spec.Point) float64 {
	a := [4][6]float64{{10, 3, 17, 3.5, 1.7, 8}, {0.05, 10, 17, 0.1, 8, 14}, {3, 3.5, 1.7, 10, 17, 8}, {17, 8, 0.05, 10, 0.1, 14}}
	p := [4][6]float64{
		{1312, 1696, 5569, 124, 8283, 5886}, {2329, 4135, 8307, 3736, 1004, 9991},
		{2348, 1451, 3522, 2883, 3047, 6650}, {4047, 8828, 8732, 5743, 1091, 381},
	}
	regret := 3.32237
	for i, depth := range []float64{1, 1.2, 3, 3.2} {
		distance := 0.0
		for j := range x {
			d := x[j] - p[i][j]/1e4
			distance += a[i][j] * d * d
		}
		regret -= depth * math.Exp(-distance)
	}
	return regret
}

func compareSearches(seeds int, python string) error {
	fmt.Printf("Median regret after %d trials, %d at a time, over %d seeds. Less is better.\n\n", searchTrials, parallel, seeds)
	fmt.Println("| Function | Search | Regret | Against random |\n|---|---|--:|--:|")
	for _, p := range []problem{{"Branin", 2, branin}, {"Hartmann-6", 6, hartmann}} {
		var baseline float64
		row := func(search string, regrets []float64) {
			if baseline == 0 {
				baseline = median(regrets)
			}
			fmt.Printf("| %s | %s | %.4f | %.3f |\n", p.name, search, median(regrets), median(regrets)/baseline)
		}
		for _, search := range []spec.Search{spec.Random, spec.TPE} {
			regrets := make([]float64, seeds)
			for seed := range regrets {
				var err error
				if regrets[seed], err = p.search(search, seed); err != nil {
					return err
				}
			}
			row("Trainyard, "+string(search), regrets)
		}
		if python == "" {
			continue
		}
		peers, err := p.optuna(python, seeds)
		if err != nil {
			return fmt.Errorf("run Optuna with %s: %w", python, err)
		}
		for _, peer := range peers {
			row(peer.Name, peer.Regrets)
		}
	}
	return nil
}

// search keeps the window of trials full. The oldest trial is always the next to end.
func (p problem) search(search spec.Search, seed int) (float64, error) {
	template, err := p.template(search, seed)
	if err != nil {
		return 0, err
	}
	var history []sweep.Observation
	var cursor sweep.Cursor
	best := math.Inf(1)
	for ended := range searchTrials {
		var trials []sweep.Trial
		if trials, cursor, err = sweep.Draw(template, cursor, ended+parallel-len(history), history); err != nil {
			return 0, err
		}
		for _, trial := range trials {
			history = append(history, sweep.Observation{Point: trial.Point, Loss: math.NaN(), State: run.Running})
		}
		oldest := &history[ended]
		oldest.Loss, oldest.State = p.regret(oldest.Point), run.Succeeded
		best = min(best, oldest.Loss)
	}
	return best, nil
}

func (p problem) template(search spec.Search, seed int) (_ *spec.Template, err error) {
	text := fmt.Sprintf("run: train\ncode: none\nmetrics: {loss: 'loss=(.*)'}\nsweep: {search: %s, minimize: loss, trials: %d, seed: %d}\nparams:\n", search, searchTrials, seed)
	for i := range p.dimensions {
		text += fmt.Sprintf("  x%d: {range: [0, 1]}\n", i)
	}
	dir, err := os.MkdirTemp("", "trainyard-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	path := filepath.Join(dir, "job.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		return nil, err
	}
	return spec.Load(spec.Options{File: path, Lookup: func(string) (*spec.Cluster, error) {
		return &spec.Cluster{Name: "local", Backend: spec.BackendLocal}, nil
	}})
}

type peerResult struct {
	Name    string
	Regrets []float64
}

func (p problem) optuna(python string, seeds int) (results []peerResult, err error) {
	cmd := exec.Command(python, "-c", peerScript, p.name, strconv.Itoa(seeds), strconv.Itoa(searchTrials), strconv.Itoa(parallel))
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(output, &results)
	}
	return results, err
}
