package runfolder

import (
	"bufio"
	"io"
	"strconv"
	"strings"

	"github.com/trainyard/trainyard/run"
)

// AppendSample adds a line of a series file to buf: step, value and metric, separated by tabs.
func AppendSample(buf []byte, s run.Sample) []byte {
	buf = append(strconv.AppendFloat(buf, s.Step, 'g', -1, 64), '\t')
	buf = append(strconv.AppendFloat(buf, float64(s.Value), 'g', -1, 64), '\t')
	return append(append(buf, s.Metric...), '\n')
}

// ReadSeries calls each for every sample of a series file. It skips a line that is still being written.
func ReadSeries(r io.Reader, each func(run.Sample)) error {
	lines := bufio.NewReader(r)
	for {
		line, err := lines.ReadString('\n')
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		stepText, rest, _ := strings.Cut(line[:len(line)-1], "\t")
		valueText, metric, _ := strings.Cut(rest, "\t")
		step, stepErr := strconv.ParseFloat(stepText, 64)
		value, valueErr := strconv.ParseFloat(valueText, 64)
		if stepErr == nil && valueErr == nil {
			each(run.Sample{Metric: metric, Step: step, Value: run.Number(value)})
		}
	}
}
