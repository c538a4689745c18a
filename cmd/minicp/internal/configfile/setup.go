package configfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/minicp-dev/minicp/internal/datadir"
)

const setupFile = "minicp-setup.json"

// Setup is how a cluster was set up. Flags win over Config.
type Setup struct {
	Config Settings `json:"config,omitempty"`
	Flags  Settings `json:"flags,omitempty"`
	// Files has the contents of the files that the settings name, by key.
	Files map[string][]byte `json:"files,omitempty"`
}

// Load reads the set-up of a data dir's latest run. It is empty if there is none.
func Load(dir string) (s Setup, _ error) {
	path := filepath.Join(dir, setupFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	if err = json.Unmarshal(text, &s); err == nil {
		_, err = s.File()
	}
	if err != nil {
		return Setup{}, fmt.Errorf("%s is damaged (%w): start with --reset-setup, and give the cluster's flags again", path, err)
	}
	return s, nil
}

// Save writes the set-up to a data dir.
func (s Setup) Save(dir string) error {
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return datadir.Replace(filepath.Join(dir, setupFile), append(text, '\n'))
}

// File returns the values in force.
func (s Setup) File() (File, error) { return Decode(s.Config, s.Flags) }

// Has tells whether the configuration file or a flag gave a key.
func (s Setup) Has(name string) bool { return s.Config.Has(name) || s.Flags.Has(name) }

// path returns the value of a key that names a file.
func (s Setup) path(name string) (path string, _ error) {
	value := s.Config[name]
	if s.Flags.Has(name) {
		value = s.Flags[name]
	}
	err := json.Unmarshal(value, &path)
	return path, err
}

// ReadFiles fills in Files.
func (s *Setup) ReadFiles() error {
	s.Files = map[string][]byte{}
	for _, k := range keys() {
		if k.holds != "file" || !s.Has(k.name) {
			continue
		}
		path, err := s.path(k.name)
		if err == nil {
			s.Files[k.name], err = os.ReadFile(path)
		}
		if err != nil {
			return fmt.Errorf("--%s: %w", k.flag, err)
		}
	}
	return nil
}

// CarryOver returns what a new run takes over from s, given its own settings. A flag that is given again replaces its old
// value. A configuration file replaces the whole old one, and the old flags for the keys that it has.
func (s Setup) CarryOver(given Setup) Setup {
	lasts := func(old Settings) func(key) bool {
		return func(k key) bool {
			return k.holds != "run" && (k.name != "auditLogPath" || string(old[k.name]) != `"-"`)
		}
	}
	carried := Setup{Flags: s.Flags.only(lasts(s.Flags)).only(func(k key) bool { return !given.Has(k.name) }), Files: map[string][]byte{}}
	if given.Config == nil {
		carried.Config = s.Config.only(lasts(s.Config))
	}
	for name, contents := range s.Files {
		if carried.Has(name) && !given.Has(name) {
			carried.Files[name] = contents
		}
	}
	return carried
}

// With adds the settings of a new run to those that it carries over.
func (s Setup) With(given Setup) Setup {
	all := Setup{Settings{}, Settings{}, map[string][]byte{}}
	for _, each := range []Setup{s, given} {
		maps.Copy(all.Config, each.Config)
		maps.Copy(all.Flags, each.Flags)
		maps.Copy(all.Files, each.Files)
	}
	return all
}

// String lists the settings for people, such as `--lenient=true; from --config: nodePools, routes`.
func (s Setup) String() string {
	var flags, config []string
	for _, k := range keys() {
		switch value := s.Flags[k.name]; {
		case value == nil && s.Config.Has(k.name):
			config = append(config, k.name)
		case value == nil || k.holds == "objects":
		case k.holds == "file" || len(value) > 80:
			flags = append(flags, "--"+k.flag)
		default:
			flags = append(flags, fmt.Sprintf("--%s=%s", k.flag, value))
		}
	}
	if len(config) > 0 {
		flags = append(flags, "from --config: "+strings.Join(config, ", "))
	}
	return strings.Join(flags, "; ")
}

// Differences returns the keys for which a running cluster would have to be restarted to be set up as wanted.
func (s Setup) Differences(wanted Setup) (names []string, _ error) {
	var values [2]Settings
	for i, setup := range []Setup{s, wanted} {
		file, err := setup.File()
		if err == nil {
			values[i], err = settingsOf(&file, func(key) bool { return true })
		}
		if err != nil {
			return nil, err
		}
	}
	for _, k := range keys() {
		differs := !bytes.Equal(values[0][k.name], values[1][k.name])
		switch k.holds {
		case "file":
			differs = !bytes.Equal(s.Files[k.name], wanted.Files[k.name])
		case "run":
			differs = differs && (k.name == "faults" || k.name == "bindAddress") && wanted.Has(k.name)
		}
		if differs {
			names = append(names, k.name)
		}
	}
	return names, nil
}
