package terminal

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const hostile = "a\x1b[2J\r\n\u009b\u202e\x7f中"

func TestTextCannotActOnTheTerminal(t *testing.T) {
	assert.Equal(t, `a\x1b[2J\r\n\u009b\u202e\x7f中\xff`, Safe(hostile+"\xff"))
	assert.Equal(t, "a\n\tb\\r", SafeLines("a\n\tb\r"))
	var out strings.Builder
	require.NoError(t, WriteJSON(&out, hostile, false))
	assert.Equal(t, `"a\u001b[2J\r\n\u009b\u202e\u007f中"`+"\n", out.String())
}

func TestWhatCannotBeSeenInAKeyIsSpelledOut(t *testing.T) {
	for text, want := range map[string]string{
		"订单 1": "订单 1", " paid": `" paid"`, "paid\u00a0": `"paid\u00a0"`, "a\u200bb": `"a\u200bb"`, "a\u3164": `"a\u3164"`,
	} {
		assert.Equal(t, want, Exact(text))
	}
}

func TestColumnsAlignByWidthOnScreen(t *testing.T) {
	table := NewTable("NAME", "RATE", "AT")
	table.Add("订单订单", 1.26, time.Time{})
	table.Add("a\tb", 10, []string{"x", "y"})
	var out strings.Builder
	require.NoError(t, table.Write(&out))
	assert.Equal(t, "NAME      RATE  AT\n订单订单  1.3   -\na\\tb      10    x,y\n", out.String())
}

func TestOnlyYesIsYes(t *testing.T) {
	for answer, want := range map[string]bool{"y": true, "YES": true, "yep": false, "": false} {
		assert.Equal(t, want, Ask(t.Context(), strings.NewReader(" "+answer+"\r\n"), new(strings.Builder), "?"), answer)
	}
}
