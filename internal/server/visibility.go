package server

import (
	"regexp"
	"slices"
	"strings"
)

var (
	createIndex   = regexp.MustCompile(`^CREATE INDEX (\w+)`)
	updateTrigger = regexp.MustCompile(`^CREATE TRIGGER \w+ AFTER UPDATE ON \w+`)
	oldColumn     = regexp.MustCompile(`OLD\.(\w+)`)
)

// leanVisibility is Temporal's visibility schema, made cheaper to write to. Every query still has
// the same answer, but one on a column that Trainyard does not search by scans the table.
func leanVisibility() ([]string, error) {
	all, err := statements(visibilitySchema)
	var lean []string
	for _, statement := range all {
		if index := createIndex.FindStringSubmatch(statement); index != nil {
			if number, ok := strings.CutPrefix(index[1], "by_keyword_"); ok {
				statement = strings.TrimSuffix(statement, ";") + " WHERE Keyword" + number + " IS NOT NULL"
			} else if !slices.Contains([]string{"default_idx", "by_workflow_id", "by_workflow_type", "by_status"}, index[1]) {
				continue
			}
		}
		if head := updateTrigger.FindString(statement); head != "" {
			// The full-text tables need no update unless one of their columns has changed.
			var changed []string
			for _, column := range oldColumn.FindAllStringSubmatch(statement, -1) {
				changed = append(changed, column[0]+" IS NOT NEW."+column[1])
			}
			statement = head + " WHEN " + strings.Join(changed, " OR ") + statement[len(head):]
		}
		lean = append(lean, statement)
	}
	return lean, err
}
