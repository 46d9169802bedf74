package spec

import "slices"

// Variants gives a job for each different image and allocation that turns up along any one axis.
func (t *Template) Variants() []*Job {
	const mostValues = 64
	jobs, axes := []*Job{t.Base()}, t.Axes()
	first := make(Point, len(axes))
	for i, axis := range axes {
		if axis.Range != nil {
			first[i] = axis.Range.Low
		}
	}
	for i, axis := range axes {
		for value := range min(len(axis.Values), mostValues) {
			point := slices.Clone(first)
			if point[i] = float64(value); axis.Range != nil || t.Check(point) != "" {
				continue
			}
			job, err := t.Resolve(1, point)
			if err == nil && !slices.ContainsFunc(jobs, func(j *Job) bool { return j.Image == job.Image && j.Resources == job.Resources }) {
				jobs = append(jobs, job)
			}
		}
	}
	return jobs
}

// AxisNames gives the dotted name of each axis.
func (t *Template) AxisNames() (names []string) {
	for _, axis := range t.program().axes {
		names = append(names, axis.Name)
	}
	return names
}
