package broker

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// settingValue converts one field of a Config to and from its text in broker.conf.
type settingValue interface {
	fmt.Stringer
	parse(text string) error
	check() error
}

type textValue struct{ field *string }

func (v textValue) String() string          { return *v.field }
func (v textValue) parse(text string) error { *v.field = text; return nil }
func (v textValue) check() error            { return nil }

// nameValue is text that ends up in topic names, properties and space-separated handles.
type nameValue struct{ field *string }

func (v nameValue) String() string          { return *v.field }
func (v nameValue) parse(text string) error { *v.field = text; return nil }

func (v nameValue) check() error {
	const maxLength = 100
	name := *v.field
	if name == "" || len(name) > maxLength || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' }) {
		return fmt.Errorf("%q is not a name of 1 to %d bytes without spaces", name, maxLength)
	}
	return nil
}

type boolValue struct{ field *bool }

func (v boolValue) String() string { return strconv.FormatBool(*v.field) }
func (v boolValue) check() error   { return nil }

func (v boolValue) parse(text string) error {
	if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
		return fmt.Errorf("%q is neither true nor false", text)
	}
	*v.field = strings.EqualFold(text, "true")
	return nil
}

type numberValue[T int | int64] struct {
	field    *T
	min, max T
}

func number[T int | int64](field *T, lowest, highest T) numberValue[T] {
	return numberValue[T]{field, lowest, highest}
}

func (v numberValue[T]) String() string { return strconv.FormatInt(int64(*v.field), 10) }

func (v numberValue[T]) parse(text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || int64(T(n)) != n {
		return fmt.Errorf("%q is not a whole number from %d to %d", text, v.min, v.max)
	}
	*v.field = T(n)
	return nil
}

func (v numberValue[T]) check() error {
	if *v.field < v.min || *v.field > v.max {
		return fmt.Errorf("%d is not from %d to %d", *v.field, v.min, v.max)
	}
	return nil
}

// durationValue is a positive duration, written as a count of unit.
type durationValue struct {
	field *time.Duration
	unit  time.Duration
}

func (v durationValue) String() string { return strconv.FormatInt(int64(*v.field/v.unit), 10) }

func (v durationValue) parse(text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	// Half the range leaves room to add the duration to a time.
	if highest := int64(math.MaxInt64 / 2 / v.unit); err != nil || n < 1 || n > highest {
		return fmt.Errorf("%q is not a whole number from 1 to %d, in units of %v", text, highest, v.unit)
	}
	*v.field = time.Duration(n) * v.unit
	return nil
}

func (v durationValue) check() error {
	if *v.field <= 0 {
		return fmt.Errorf("%v is not above zero", *v.field)
	}
	return nil
}

type choiceValue[T ~string] struct {
	field   *T
	choices []T
}

func oneOf[T ~string](field *T, choices ...T) choiceValue[T] { return choiceValue[T]{field, choices} }

func (v choiceValue[T]) String() string { return string(*v.field) }

func (v choiceValue[T]) parse(text string) error {
	*v.field = T(text)
	if i := slices.IndexFunc(v.choices, func(c T) bool { return strings.EqualFold(string(c), text) }); i >= 0 {
		*v.field = v.choices[i]
	}
	return nil
}

func (v choiceValue[T]) check() error {
	if !slices.Contains(v.choices, *v.field) {
		return fmt.Errorf("%q is not one of %v", *v.field, v.choices)
	}
	return nil
}

// listValue is split at any of separators, and written with the first.
type listValue struct {
	field      *[]string
	separators string
}

func (v listValue) String() string { return strings.Join(*v.field, v.separators[:1]) }
func (v listValue) check() error   { return nil }

func (v listValue) parse(text string) error {
	*v.field = nil
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(v.separators, r) }) {
		if item = strings.TrimSpace(item); item != "" {
			*v.field = append(*v.field, item)
		}
	}
	return nil
}

// levelsValue is the list of delay levels, such as "1s 5s 10m 2h 1d".
type levelsValue struct{ field *[]time.Duration }

type levelUnit struct {
	suffix string
	length time.Duration
}

// levelUnits lists the longest unit first.
func levelUnits() []levelUnit {
	return []levelUnit{{"d", 24 * time.Hour}, {"h", time.Hour}, {"m", time.Minute}, {"s", time.Second}, {"ms", time.Millisecond}}
}

func (v levelsValue) String() string {
	var words []string
	for _, level := range *v.field {
		for _, u := range levelUnits() {
			if level%u.length == 0 || u.length == time.Millisecond {
				words = append(words, strconv.FormatInt(int64(level/u.length), 10)+u.suffix)
				break
			}
		}
	}
	return strings.Join(words, " ")
}

func (v levelsValue) parse(text string) error {
	var levels []time.Duration
	units := levelUnits()
	for word := range strings.FieldsSeq(text) {
		digits := strings.TrimRight(word, "dhms")
		i := slices.IndexFunc(units, func(u levelUnit) bool { return u.suffix == word[len(digits):] })
		var level time.Duration
		if i < 0 || (durationValue{&level, units[i].length}).parse(digits) != nil {
			return fmt.Errorf("%q is not a delay such as 5s, 10m, 2h or 1d", word)
		}
		levels = append(levels, level)
	}
	*v.field = levels
	return nil
}

func (v levelsValue) check() error {
	if len(*v.field) == 0 || slices.Min(*v.field) <= 0 {
		return fmt.Errorf("%q is not a list of delays above zero, such as \"1s 5s 10m\"", v.String())
	}
	return nil
}
