package registry

import (
	"cmp"
	"errors"
	"strings"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/metadata/schemas"
)

// readSettings reads the subject in the path for its settings. Any caller may see the global ones. It fails with a code if the subject
// lacks the setting, unless the request asks for the global one then.
func (c *call) readSettings(has func(schemas.Settings) bool, code int) (s schemas.Subject, err error) {
	if c.subject != schemas.Global {
		if err := c.permit.require(toSeeConfigs, c.subject); err != nil {
			return s, err
		}
	}
	if s, err = c.cfg.Store.Subject(c.ctx, c.subject); err != nil || c.flag("defaultToGlobal") {
		return s, err
	}
	return s, requireOwn(s, has, code)
}

func requireOwn(s schemas.Subject, has func(schemas.Settings) bool, code int) error {
	if s.Name != schemas.Global && !has(s.Own) {
		return refuse(code, "subject %q has no such setting of its own, so the global one applies", s.Name)
	}
	return nil
}

func hasConfig(s schemas.Settings) bool { return s.Level != "" || s.Normalize != nil }
func hasMode(s schemas.Settings) bool   { return s.Mode != "" }

// A config's level has one name in a change, and another when it is read.
type config struct {
	Compatibility schema.Level `json:"compatibility,omitempty"`
	Level         schema.Level `json:"compatibilityLevel,omitempty"`
	Normalize     *bool        `json:"normalize,omitempty"`
}

func configOf(s schemas.Subject) config {
	return config{Level: LevelOf(s), Normalize: cmp.Or(s.Own.Normalize, s.Global.Normalize)}
}

func (c *call) getConfig() (any, error) {
	s, err := c.readSettings(hasConfig, codeNoConfig)
	return configOf(s), err
}

func (c *call) requireConfigurer() error {
	if c.subject == schemas.Global {
		return c.permit.requireAdmin()
	}
	return c.permit.require(toConfigure, c.subject)
}

// decodeConfig refuses the configs that Confluent has and Silt lacks, since a caller would otherwise rely on them.
func (c *call) decodeConfig() (config, error) {
	var given struct {
		config
		Alias, CompatibilityGroup                                          string
		DefaultMetadata, OverrideMetadata, DefaultRuleSet, OverrideRuleSet extra
		ValidateFields                                                     bool
	}
	if err := c.decode(&given); err != nil {
		return config{}, err
	}
	extras := len(given.DefaultMetadata) + len(given.OverrideMetadata) + len(given.DefaultRuleSet) + len(given.OverrideRuleSet)
	if given.Alias+given.CompatibilityGroup != "" || extras > 0 || given.ValidateFields {
		return config{}, refuse(codeNotPermitted, `the only configs are "compatibility" and "normalize"`)
	}
	name := cmp.Or(given.Compatibility, given.Level)
	if name == "" && given.Normalize != nil {
		return given.config, nil
	}
	level, err := schema.ParseLevel(string(name))
	if err != nil {
		return config{}, refuse(codeInvalidLevel, "%v", err)
	}
	return config{Compatibility: level, Normalize: given.Normalize}, nil
}

func (c *call) putConfig() (any, error) {
	onlyRegisters := c.subject != schemas.Global && c.permit.may(toRegister, c.subject) && !c.permit.may(toConfigure, c.subject)
	if !onlyRegisters {
		if err := c.requireConfigurer(); err != nil {
			return nil, err
		}
	}
	given, err := c.decodeConfig()
	if err != nil {
		return nil, err
	}
	return c.change(func(s schemas.Subject) (any, error) {
		if onlyRegisters {
			// KafkaJS sets a subject's level whenever it registers there, and fails if that is denied. So a producer may ask for
			// the level that already applies. Nothing is stored, or the subject would no longer follow the global level.
			if given == (config{Compatibility: LevelOf(s)}) {
				return given, nil
			}
			return nil, c.requireConfigurer()
		}
		if err := requireWritable(s); err != nil {
			return nil, err
		}
		next := s.Own
		next.Level, next.Normalize = cmp.Or(string(given.Compatibility), next.Level), cmp.Or(given.Normalize, next.Normalize)
		return given, c.cfg.Store.Configure(c.ctx, s, next, false)
	})
}

func (c *call) deleteConfig() (any, error) {
	if err := c.requireConfigurer(); err != nil {
		return nil, err
	}
	return c.change(func(s schemas.Subject) (any, error) {
		if err := cmp.Or(requireOwn(s, hasConfig, codeNoSubject), requireWritable(s)); err != nil {
			return nil, err
		}
		return configOf(s), c.cfg.Store.Configure(c.ctx, s, schemas.Settings{Mode: s.Own.Mode, NextMode: s.Own.NextMode}, false)
	})
}

type mode struct {
	Mode string `json:"mode"`
	// Next is Silt's own. An import notes here the mode that it replaces, so that its next run can put that back if it is killed.
	Next string `json:"nextMode,omitempty"`
}

func (c *call) getMode() (any, error) {
	s, err := c.readSettings(hasMode, codeNoMode)
	return mode{ModeOf(s), s.Own.NextMode}, err
}

func (c *call) putMode() (any, error) {
	if err := c.permit.requireAdmin(); err != nil {
		return nil, err
	}
	var given mode
	if err := c.decode(&given); err != nil {
		return nil, err
	}
	name := strings.ToUpper(strings.TrimSpace(given.Mode))
	if name != readWrite && name != readOnly && name != importing {
		return nil, refuse(codeInvalidMode, "%.40q is not a mode: use READWRITE, READONLY or IMPORT", given.Mode)
	}
	if given.Next != "" && (name != importing || given.Next != readWrite && given.Next != readOnly) {
		return nil, refuse(codeInvalidMode, "nextMode goes only with the mode IMPORT, and is READWRITE or READONLY")
	}
	return c.change(func(s schemas.Subject) (any, error) {
		next := s.Own
		next.Mode, next.NextMode = name, given.Next
		err := c.cfg.Store.Configure(c.ctx, s, next, name == importing && ModeOf(s) != importing && !c.flag("force"))
		if errors.Is(err, schemas.ErrNotEmpty) {
			err = refuse(codeNotPermitted, "there are versions already, so the mode IMPORT needs force=true")
		}
		return mode{name, given.Next}, err
	})
}

func (c *call) deleteMode() (any, error) {
	if err := c.permit.requireAdmin(); err != nil {
		return nil, err
	}
	return c.change(func(s schemas.Subject) (any, error) {
		if err := requireOwn(s, hasMode, codeNoSubject); err != nil {
			return nil, err
		}
		next := s.Own
		next.Mode, next.NextMode = "", ""
		return mode{Mode: ModeOf(s)}, c.cfg.Store.Configure(c.ctx, s, next, false)
	})
}
