package configfile

import (
	"encoding/json"
	"maps"
	"reflect"

	"github.com/spf13/pflag"
)

// Settings holds the keys of a File that were given, with their values. Unlike a File, it tells an unset key from a zero one.
type Settings map[string]json.RawMessage

// key describes one field of File by its tags.
type key struct{ name, flag, holds string }

func keys() (all []key) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[File]()) {
		all = append(all, key{field.Tag.Get("json"), field.Tag.Get("flag"), field.Tag.Get("holds")})
	}
	return all
}

func settingsOf(file *File, keep func(key) bool) (all Settings, _ error) {
	text, err := json.Marshal(file)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &all); err != nil {
		return nil, err
	}
	return all.only(keep), nil
}

// FromFlags returns the settings of the flags that were given. values is where the flags are bound.
func FromFlags(values File, flags *pflag.FlagSet) (Settings, error) {
	if err := values.locate("."); err != nil {
		return nil, err
	}
	return settingsOf(&values, func(k key) bool { return k.flag != "" && flags.Changed(k.flag) })
}

// Has tells whether a key was given.
func (s Settings) Has(name string) bool { return s[name] != nil }

func (s Settings) only(keep func(key) bool) Settings {
	kept := Settings{}
	for _, k := range keys() {
		if s.Has(k.name) && keep(k) {
			kept[k.name] = s[k.name]
		}
	}
	return kept
}

// Decode returns the defaults with each of the settings applied in turn. A value replaces an earlier one, except that routes are merged.
func Decode(layers ...Settings) (File, error) {
	file := Defaults()
	merged := Settings{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
		if layer.Has("routes") {
			if err := json.Unmarshal(layer["routes"], &file.Routes); err != nil {
				return file, err
			}
		}
	}
	text, err := json.Marshal(merged)
	if err != nil {
		return file, err
	}
	err = json.Unmarshal(text, &file)
	return file, err
}
