package watch

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/trainyard/trainyard/internal/secret"
)

// givenFile holds, in a live attempt's folder, a salted digest of each secret value that the job was given.
// It tells a poller that has started since whether it knows what to mask.
const givenFile = "given"

// secretsOf finds the values of a run's secrets. A failure is not remembered, and neither is a value for long:
// fresh reads the sources again, so that a rotated token reaches the next submission.
func (p *Poller) secretsOf(r *liveRun, fresh bool) (map[string]string, error) {
	manifest, err := r.load()
	if err != nil {
		return nil, err
	}
	r.loading.Lock()
	defer r.loading.Unlock()
	if r.secrets == nil || fresh {
		values, err := secret.Lookup(manifest.Template.Base().Secrets, p.Cluster.Secrets, p.Handover, manifest.Handover)
		if err != nil {
			return nil, err
		}
		for name, old := range r.secrets {
			if values[name] != old {
				r.retired = append(r.retired, old)
			}
		}
		r.secrets = values
	}
	return r.secrets, nil
}

func digestOf(order Order, value string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(string(order.Token())+value)))
}

// noteGiven comes before each submission of an attempt.
func noteGiven(order Order, secrets map[string]string) error {
	if len(secrets) == 0 {
		return nil
	}
	if err := os.MkdirAll(string(order.dir()), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(order.dir().File(givenFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	var digests strings.Builder
	for _, value := range secrets {
		digests.WriteString("\n" + digestOf(order, value))
	}
	_, err = file.WriteString(digests.String())
	return errors.Join(err, file.Close())
}

// redactorOf hides every value that the run's secrets have had since this poller started.
// It is blind if the attempt may hold another.
func (p *Poller) redactorOf(r *liveRun, order Order) (_ *secret.Redactor, blind bool) {
	secrets, err := p.secretsOf(r, false)
	r.loading.Lock()
	known := slices.AppendSeq(slices.Clone(r.retired), maps.Values(secrets))
	r.loading.Unlock()
	if blind = err != nil; len(known) > 0 {
		given, err := os.ReadFile(order.dir().File(givenFile))
		blind = blind || err != nil && !errors.Is(err, fs.ErrNotExist)
		for digest := range strings.FieldsSeq(string(given)) {
			blind = blind || !slices.ContainsFunc(known, func(value string) bool { return digestOf(order, value) == digest })
		}
	}
	return secret.NewRedactor(known...), blind
}
