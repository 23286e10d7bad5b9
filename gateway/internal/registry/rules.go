package registry

import (
	"cmp"
	"math"
	"slices"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/metadata/schemas"
)

// This file decides what a request does to a subject. It does no I/O.

const maxVersions = 10_000

// The modes.
const (
	readWrite = "READWRITE"
	readOnly  = "READONLY"
	importing = "IMPORT"
)

// LevelOf returns the compatibility level that applies to a subject.
func LevelOf(s schemas.Subject) schema.Level {
	return cmp.Or(schema.Level(s.Own.Level), schema.Level(s.Global.Level), schema.Backward)
}

// ModeOf returns the mode that applies to a subject.
func ModeOf(s schemas.Subject) string { return cmp.Or(s.Own.Mode, s.Global.Mode, readWrite) }

func normalizes(s schemas.Subject) bool {
	return *cmp.Or(s.Own.Normalize, s.Global.Normalize, new(false))
}

func requireWritable(s schemas.Subject) error {
	if ModeOf(s) == readOnly {
		return refuse(codeNotPermitted, "the mode is READONLY")
	}
	return nil
}

func visible(s schemas.Subject, deletedToo bool) []schemas.Version {
	return slices.DeleteFunc(slices.Clone(s.Versions), func(v schemas.Version) bool { return v.Deleted && !deletedToo })
}

func noSubject(s schemas.Subject) error {
	return refuse(codeNoSubject, "Subject '%s' not found.", s.Name)
}

// pick returns the version with a number, which may be latest.
func pick(s schemas.Subject, number int32, deletedToo bool) (schemas.Version, error) {
	versions := visible(s, deletedToo)
	if len(versions) == 0 {
		return schemas.Version{}, noSubject(s)
	}
	for _, v := range slices.Backward(versions) {
		if number == latest || v.Number == number {
			return v, nil
		}
	}
	return schemas.Version{}, refuse(codeNoVersion, "Version %d not found.", number)
}

// match returns the newest version that has a schema. It prefers one that is not deleted, and then one with the very same text.
func match(s schemas.Subject, wanted schemas.Digests, normalize, deletedToo bool) (schemas.Version, bool) {
	exact := func(v schemas.Version) bool { return s.Digests[v.ID].Exact == wanted.Exact }
	alike := func(v schemas.Version) bool { return normalize && s.Digests[v.ID].Normal == wanted.Normal }
	for _, versions := range [][]schemas.Version{visible(s, false), visible(s, deletedToo)} {
		for _, fits := range []func(schemas.Version) bool{exact, alike} {
			for _, v := range slices.Backward(versions) {
				if fits(v) {
					return v, true
				}
			}
		}
	}
	return schemas.Version{}, false
}

// A wish is what a registration asks for. An id or a number that is 0 is left to the registry.
type wish struct {
	digests   schemas.Digests
	normalize bool
	id        schemas.ID
	number    int32
}

// granted returns the version that already is what a registration asks for, if there is one.
func (w wish) granted(s schemas.Subject) (schemas.Version, bool) {
	s.Versions = slices.DeleteFunc(slices.Clone(s.Versions), func(v schemas.Version) bool {
		return w.id != 0 && v.ID != w.id || w.number != 0 && v.Number != w.number
	})
	// An import that is run again finds the versions that it has since deleted.
	return match(s, w.digests, w.normalize, w.id != 0 && w.number != 0)
}

// place returns the number of the version that a registration adds.
func (w wish) place(s schemas.Subject) (int32, error) {
	next := int64(1)
	if n := len(s.Versions); n > 0 {
		next = int64(s.Versions[n-1].Number) + 1
	}
	number := cmp.Or(int64(w.number), next)
	switch mode := ModeOf(s); {
	case mode == readOnly:
		return 0, requireWritable(s)
	case mode == importing && w.id == 0 && cmp.Or(s.Own.NextMode, s.Global.NextMode) != "":
		return 0, refuse(codeNotPermitted, "the mode is IMPORT until silt schemas import ends; if that was killed, run it again")
	case mode == importing && w.id == 0:
		return 0, refuse(codeNotPermitted, "the mode is IMPORT, in which a new version needs an id")
	case mode != importing && w.id != 0:
		return 0, refuse(codeNotPermitted, "an id can be chosen only in the mode IMPORT")
	case mode != importing && number != next:
		return 0, refuse(codeInvalidSchema, "the next version is %d; another can be chosen only in the mode IMPORT", next)
	case w.id > schemas.MaxImportedID:
		return 0, refuse(codeNotPermitted, "an imported id can be at most %d", schemas.MaxImportedID)
	case slices.ContainsFunc(s.Versions, func(v schemas.Version) bool { return v.Number == w.number }):
		return 0, refuse(codeNotPermitted, "version %d of %q already has another schema or id", w.number, s.Name)
	case len(s.Versions) >= maxVersions, number > math.MaxInt32:
		return 0, refuse(codeNotPermitted, "a subject can have %d versions, numbered up to %d; delete some permanently", maxVersions, math.MaxInt32)
	}
	return int32(number), nil
}

// subjectDeletion returns the versions that deleting a subject deletes.
func subjectDeletion(s schemas.Subject, permanent bool) ([]schemas.Version, error) {
	switch live := visible(s, false); {
	case len(s.Versions) == 0:
		return nil, noSubject(s)
	case permanent && len(live) > 0:
		return nil, refuse(codeSubjectNotDeleted, "subject %q must be deleted softly before it is deleted permanently", s.Name)
	case !permanent && len(live) == 0:
		return nil, refuse(codeSubjectDeleted, "subject %q is deleted softly already; permanent=true deletes it for good", s.Name)
	}
	return visible(s, permanent), requireWritable(s)
}

// versionDeletion returns the version that deleting one by its number deletes.
func versionDeletion(s schemas.Subject, number int32, permanent bool) (schemas.Version, error) {
	switch v, err := pick(s, number, permanent || number != latest); {
	case err != nil:
		return v, err
	case permanent && !v.Deleted:
		return v, refuse(codeVersionNotDeleted, "version %d of %q must be deleted softly before it is deleted permanently", v.Number, s.Name)
	case !permanent && v.Deleted:
		return v, refuse(codeVersionDeleted, "version %d of %q is deleted softly already; permanent=true deletes it for good", v.Number, s.Name)
	default:
		return v, requireWritable(s)
	}
}
