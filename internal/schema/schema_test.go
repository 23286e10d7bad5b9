package schema

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"
)

func TestAFrameIsAZeroAndTheID(t *testing.T) {
	for id, want := range map[int32]string{0: "\x00\x00\x00\x00\x00", 258: "\x00\x00\x00\x01\x02abc", math.MaxInt32: "\x00\x7f\xff\xff\xff\x00"} {
		framed := Frame(id, []byte(want[5:]))
		back, payload, ok := Unframe(framed)
		if string(framed) != want || !ok || back != id || string(payload) != want[5:] {
			t.Errorf("id %d was framed as %q, and came back as %d, %q, %t", id, framed, back, payload, ok)
		}
	}
	for _, other := range []string{"", "\x00\x00\x00\x01", "\x01\x00\x00\x00\x01", "\x00\x80\x00\x00\x00", "plain text"} {
		if _, _, ok := Unframe([]byte(other)); ok {
			t.Errorf("%q was taken for a frame", other)
		}
	}
}

func referringTo(subjects ...string) (s Source) {
	for _, subject := range subjects {
		s.References = append(s.References, Reference{Name: subject, Subject: subject, Version: 1})
	}
	return s
}

func TestResolveLooksUpEachVersionOnce(t *testing.T) {
	stored := map[string]Source{"left": referringTo("base"), "right": referringTo("base", "left"), "base": {}}
	var asked, order string
	given := referringTo("right", "left")
	resolved, err := given.Resolve(func(subject string, _ int) (Source, error) {
		asked += subject + " "
		return stored[subject], nil
	})
	dependencies, invalid := resolved.Dependencies()
	for _, ref := range dependencies {
		order += ref.Name + " "
	}
	if err != nil || invalid != nil || asked != "right left base " || order != "base left right " {
		t.Errorf("asked for %q (%v), and the order is %q (%v)", asked, err, order, invalid)
	}
	if given.References[0].Source != nil || stored["left"].References[0].Source != nil {
		t.Error("Resolve changed what it was given")
	}
}

func TestBadReferencesAreRefused(t *testing.T) {
	missing := errors.New("no such version")
	if _, err := referringTo("a").Resolve(func(string, int) (Source, error) { return Source{}, missing }); !errors.Is(err, missing) {
		t.Errorf("got %v, want the lookup's error", err)
	}
	var lookups int
	for want, lookup := range map[string]func() Source{
		"more than 256 references": func() Source { return referringTo(strconv.Itoa(lookups)) },
		"leads back to itself":     func() Source { return referringTo("a") },
		"is JSON":                  func() Source { return Source{Format: JSON} },
	} {
		lookups = 0
		resolved, err := referringTo("a").Resolve(func(string, int) (Source, error) {
			lookups++
			return lookup(), nil
		})
		if err == nil {
			_, err = resolved.Dependencies()
		}
		if err == nil || !strings.Contains(err.Error(), want) || lookups > MaxReferences {
			t.Errorf("got %v after %d lookups, want an error with %q", err, lookups, want)
		}
	}
}
