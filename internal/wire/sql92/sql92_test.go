package sql92_test

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/sql92"
)

func sample() sql92.Lookup {
	properties := map[string]string{
		"TAGS": "paid", "n": "5", "m": "7.5", "neg": "-3", "big": "3000000000",
		"yes": "TrUe", "quote": "it's", "padded": " 2.5d ", "nan": "NaN", "$_x1": "中文",
	}
	return func(name string) (string, bool) {
		v, ok := properties[name]
		return v, ok
	}
}

// outcomes lists expressions by result. A "rejected" one fails the message even under NOT and OR.
func outcomes() map[string][]string {
	return map[string][]string{
		"true": {
			"TAGS = 'paid'", "TAGS <> 'x'", "n = 5", "5 = n", "n = 5L", "n = 5.0", "n > 4 and n < 6", "n >= 5", "n <= 5",
			"neg = -3", "neg < +0", "m > 7.", "m > .5", "m < 1e1", "big > 2147483648", "m > n", "padded = 2.5", "nan > 1.0",
			"n BETWEEN 5 AND 5", "n NOT BETWEEN 6 AND 9", "n BETWEEN neg AND m", "TAGS IN ('a', 'paid')", "TAGS NOT IN ('a')",
			"gone IS NULL", "n IS NOT NULL", "gone = lost", "n <> gone", "yes = TRUE", "TAGS = FALSE", "quote = 'it''s'",
			"TAGS CONTAINS 'ai'", "TAGS STARTSWITH 'pa'", "TAGS endswith 'id'", "TAGS NOT CONTAINS 'z'", "$_x1 = '中文'",
			"gone > 1 OR n = 5", "n = 5 OR m > 1", "TRUE OR TRUE AND FALSE", "NOT n", "1 < 1.5",
			"/* a */ n -- b\n = 5", "(n = 5) = TRUE",
		},
		"false": {
			"TAGS = 'PAID'", "n = '05'", "n = gone", "n > 5", "n < 5", "n", "FALSE", "n IS NULL", "TAGS IN ('a')",
			"gone > 1 AND n = 6", "n = 6 AND m > 1", "n NOT BETWEEN 5 AND 6", "(n = 5) = 1",
			"gone CONTAINS 'a'", "gone NOT CONTAINS 'a'", "TAGS STARTSWITH ''", "TAGS NOT ENDSWITH ''", "TAGS ENDSWITH 'pa'",
		},
		"unknown": {
			"gone", "NULL", "tags = 'paid'", "gone <> 'x'", "gone > 1", "n > gone", "gone BETWEEN 1 AND 2", "gone IN ('a')",
			"gone NOT IN ('a')", "gone > 1 AND n = 5", "n = 5 AND gone > 1", "gone > 1 OR n = 6", "n = 6 OR gone > 1", "-n < 0",
		},
		"rejected": {"m > 1", "big > 1", "TAGS = 1", "TAGS > n", "TAGS > 1.5", "padded > 1", "gone > 1 OR m > 1"},
	}
}

func compile(t testing.TB, source string) *sql92.Expression {
	t.Helper()
	e, err := sql92.Compile(source)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return e
}

func TestEvaluation(t *testing.T) {
	for want, sources := range outcomes() {
		for _, source := range sources {
			got := "rejected"
			switch {
			case compile(t, source).Matches(sample()):
				got = "true"
			case compile(t, "NOT ("+source+")").Matches(sample()):
				got = "false"
			case compile(t, "("+source+") OR TRUE").Matches(sample()):
				got = "unknown"
			}
			if got != want {
				t.Errorf("%s is %s, want %s", source, got, want)
			}
		}
	}
}

func TestMatchesDoesNotAllocate(t *testing.T) {
	lookup := sample()
	for _, sources := range outcomes() {
		for _, source := range sources {
			e := compile(t, source)
			if n := testing.AllocsPerRun(5, func() {
				e.Matches(func(name string) (string, bool) { return lookup(name) })
			}); n != 0 {
				t.Errorf("%s allocates %v times", source, n)
			}
		}
	}
}

func TestErrorsGiveThePosition(t *testing.T) {
	for _, c := range []struct {
		source   string
		position int
		reason   string
	}{
		{"", 1, "the expression ends"},
		{"a LIKE 'x'", 3, "no LIKE"},
		{"a NOT like 'x'", 7, "no LIKE"},
		{"a = '中文' b", 10, `found "b"`},
		{"a != 1", 3, "write <>"},
		{"a + 1 > 2", 3, `found "+"`},
		{"a.b = 1", 2, "unexpected character"},
		{`a = "x"`, 5, "single quotes"},
		{"a = 'x", 5, "not closed"},
		{"a = 1 /* x", 7, "not closed"},
		{"(a = 1", 7, "expected )"},
		{"a = 1)", 6, `found ")"`},
		{"a > 'x'", 5, "ordered"},
		{"NOT a > 1", 1, "ordered"},
		{"a = NULL", 5, "IS NULL"},
		{"a IS 1", 6, "expected NULL"},
		{"TRUE = 1", 8, "do not compare"},
		{"a BETWEEN 2 AND 1", 11, "lower bound"},
		{"1 IN ('a')", 1, "property name"},
		{"a IN (1)", 7, "single quotes"},
		{"a > 0.0", 5, "zero"},
		{"a > 1e999", 5, "too large"},
		{"a = 007", 5, "start with 0"},
		{"a = 9223372036854775808", 5, "64 bits"},
		{"a = 1 AND 2", 11, "condition"},
		{strings.Repeat("(", 1000), sql92.MaxDepth + 1, "nests deeper"},
		{strings.Repeat("a", sql92.MaxLength+1), sql92.MaxLength + 1, "longer than"},
	} {
		_, err := sql92.Compile(c.source)
		var syntax *sql92.SyntaxError
		if !errors.As(err, &syntax) || syntax.Position != c.position || !strings.Contains(syntax.Reason, c.reason) {
			t.Errorf("%.30s: got %v, want %q at %d", c.source, err, c.reason, c.position)
		}
	}
}

func TestCommentMayEndTheExpression(t *testing.T) {
	if !compile(t, "n = 5 -- AND FALSE").Matches(sample()) {
		t.Error("the comment was evaluated")
	}
}

func TestNeedsV5(t *testing.T) {
	for source, want := range map[string]bool{
		"a = 'CONTAINS'": false, "a = 1 OR b contains 'x'": true, "a NOT STARTSWITH 'x'": true, "a ENDSWITH 'x'": true,
	} {
		if got := compile(t, source).NeedsV5(); got != want {
			t.Errorf("%s: got %v", source, got)
		}
	}
}

func FuzzCompile(f *testing.F) {
	for _, sources := range outcomes() {
		for _, source := range sources {
			f.Add(source, "1.5e3")
		}
	}
	f.Fuzz(func(t *testing.T, source, property string) {
		e, err := sql92.Compile(source)
		if err != nil {
			var syntax *sql92.SyntaxError
			if !errors.As(err, &syntax) || syntax.Position < 1 || syntax.Position > utf8.RuneCountInString(source)+1 {
				t.Fatalf("error without a usable position: %v", err)
			}
			return
		}
		lookup := func(name string) (string, bool) { return property, len(name)%2 == 1 }
		if opposite, err := sql92.Compile("NOT (" + source + ")"); err == nil && e.Matches(lookup) && opposite.Matches(lookup) {
			t.Fatal("an expression and its opposite both match")
		}
	})
}
