package javaprops

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFormatSurvivesParse(t *testing.T) {
	settings := map[string]string{"path": `C:\new`, "lines": "a\nb=c", "name": "机房", "variable": "${path}", "empty": ""}
	parsed, err := Parse(Format(settings))
	require.NoError(t, err)
	require.Equal(t, settings, parsed)
}

func TestAListingEscapesOnlyLineBreaks(t *testing.T) {
	text := FormatListing(map[string]string{"path": `C:\new`, "lines": "a\nb=c"})
	require.Equal(t, "lines=a\\nb=c\npath=C:\\new\n", string(text))
	require.Equal(t, map[string]string{"path": `C:\new`, "lines": `a\nb=c`}, ParseListing(append(text, "stray\r\n"...)))
}
