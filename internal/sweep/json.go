package sweep

import (
	"encoding/json"
	"io"
	"runtime"
	"sync"

	"github.com/trainyard/trainyard/internal/yamltree"
	"github.com/trainyard/trainyard/spec"
)

// WriteJSON writes what `plan --json` prints, with one point on each line.
func (p *Plan) WriteJSON(w io.Writer) error {
	summary := struct {
		Points       int         `json:"points"`
		Accepted     int         `json:"accepted"`
		Rejected     int         `json:"rejected"`
		GPUHours     *float64    `json:"gpu_hours"`
		MostGPUHours *float64    `json:"most_gpu_hours"`
		Axes         []spec.Axis `json:"axes"`
		Reasons      []Reason    `json:"reasons,omitempty"`
	}{Points: p.Points, Accepted: p.Accepted, Rejected: p.Rejected, Axes: append([]spec.Axis{}, p.template.Axes()...), Reasons: p.Reasons}
	// A cost that has no bound is null.
	if !p.Unbounded {
		if summary.GPUHours = &p.GPUHours; !p.Endless {
			summary.MostGPUHours = &p.MostGPUHours
		}
	}
	head, err := json.Marshal(summary)
	if err != nil {
		return err
	}
	if _, err := w.Write(append(head[:len(head)-1], `,"trials":[`...)); err != nil {
		return err
	}

	const chunk = 4096
	buffers := make([][]byte, runtime.GOMAXPROCS(0))
	for start := 0; start < p.listed(); start += chunk * len(buffers) {
		var group sync.WaitGroup
		for i := range buffers {
			from := start + i*chunk
			group.Go(func() { buffers[i] = p.appendTrials(buffers[i][:0], from, min(from+chunk, p.listed())) })
		}
		group.Wait()
		for _, buffer := range buffers {
			if _, err := w.Write(buffer); err != nil {
				return err
			}
		}
	}
	_, err = io.WriteString(w, "\n]}\n")
	return err
}

func (p *Plan) appendTrials(out []byte, from, to int) []byte {
	space := make(spec.Point, len(p.template.Axes()))
	for i := from; i < to; i++ {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, "\n{\"params\":{"...)
		point, empty := p.at(space, i), len(out)
		for name, value := range p.template.EachParam(point) {
			if len(out) > empty {
				out = append(out, ',')
			}
			out = yamltree.AppendQuoted(append(yamltree.AppendQuoted(out, name), ':'), value)
		}
		out = append(out, '}')
		if rejection := p.template.Explain(int(p.failed[i]), point); rejection != "" {
			out = yamltree.AppendQuoted(append(out, `,"rejected":`...), rejection)
		}
		out = append(out, '}')
	}
	return out
}
