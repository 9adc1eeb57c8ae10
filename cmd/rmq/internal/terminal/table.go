package terminal

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/rivo/uniseg"
)

const columnGap = 2

// Table collects rows and writes them in columns, aligned by their width on screen.
type Table struct{ rows [][]string }

// NewTable returns a table with a row of headings, if any are given.
func NewTable(headings ...string) *Table {
	if len(headings) == 0 {
		return &Table{}
	}
	return &Table{rows: [][]string{headings}}
}

// Add appends a row. Cells are formatted as fmt does, but for times, fractions and lists; an empty one shows a dash.
func (t *Table) Add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if row[i] = Safe(format(cell)); row[i] == "" {
			row[i] = "-"
		}
	}
	t.rows = append(t.rows, row)
}

func format(cell any) string {
	switch cell := cell.(type) {
	case time.Time:
		if cell.IsZero() {
			return ""
		}
		return cell.Format("2006-01-02T15:04:05.000Z07:00")
	case float64:
		return fmt.Sprintf("%.1f", cell)
	case []string:
		return strings.Join(cell, ",")
	}
	return fmt.Sprint(cell)
}

func (t *Table) Write(w io.Writer) error {
	var widths []int
	for _, row := range t.rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	var out strings.Builder
	for _, row := range t.rows {
		for i, cell := range row {
			if out.WriteString(cell); i < len(row)-1 {
				out.WriteString(strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell)+columnGap))
			}
		}
		out.WriteByte('\n')
	}
	_, err := io.WriteString(w, out.String())
	return err
}
