package parity

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
)

const (
	mergePatch = "application/merge-patch+json"
	asTable    = "application/json;as=Table;v=v1;g=meta.k8s.io"
)

func encode(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return strings.TrimSpace(text.String())
}

func decode[V any](text string) (value V) {
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		panic(fmt.Sprintf("%v in %.200s", err, text))
	}
	return value
}

func readYAML[V any](t *testing.T, file string) V {
	return decode[V](string(must(yaml.YAMLToJSON(must(os.ReadFile(file))(t)))(t)))
}

// lookup follows a dotted path.
func lookup(value any, dotted string) any {
	for key := range strings.SplitSeq(dotted, ".") {
		if i, err := strconv.Atoi(key); err == nil && i < len(items(value)) {
			value = items(value)[i]
		} else {
			members, _ := value.(object)
			value = members[key]
		}
	}
	return value
}

func items(value any) []any { list, _ := value.([]any); return list }

// assign sets a path, making the maps and lists on the way. Nil removes, unless it is to be sent.
func assign(target any, keys []string, value any, sendNil bool) any {
	if len(keys) == 0 {
		return value
	}
	removes := len(keys) == 1 && value == nil && !sendNil
	members, isMap := target.(object)
	if i, err := strconv.Atoi(keys[0]); err == nil && !isMap {
		list := items(target)
		if i == len(list) {
			list = append(list, nil)
		}
		if list[i] = assign(list[i], keys[1:], value, sendNil); removes {
			return slices.Delete(list, i, i+1)
		}
		return list
	}
	if fill.Key(&members, keys[0], assign(members[keys[0]], keys[1:], value, sendNil)); removes {
		delete(members, keys[0])
	}
	return members
}

// answer is a reply as sorted facts: a value for each path, with what varies from run to run masked.
type answer map[string]string

var volatile = regexp.MustCompile(`(?P<uid>\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b)|(?P<time>\b20(?:2[5-9]|[3-9]\d)-\d\d-\d\dT[\d:.]+Z)` +
	`|(?P<ip>\b10\.96\.\d+\.\d+\b)|(?P<volume>kube-api-access-\w{5})|(?P<port>(?:^|:)3[0-2]\d{3}(?:$|/))|(?P<token>^eyJ[\w.=-]{40,})`)

var anyUID = regexp.MustCompile(`\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`)

// ownerKey is how managedFields names an owner reference.
var ownerKey = regexp.MustCompile(`^k:\{"uid":"[0-9a-f-]{36}"\}$`)

// add flattens a value. A masked one says whether the previous object held it too.
func (a answer) add(at string, value any, previous string) {
	members, _ := value.(object)
	for key, member := range members {
		a.add(at+"."+ownerKey.ReplaceAllString(key, "k:<owner>"), member, previous)
	}
	for i, item := range items(value) {
		a.add(at+"."+strconv.Itoa(i), item, previous)
	}
	if len(members)+len(items(value)) > 0 {
		return
	}
	text := fmt.Sprint(value)
	if strings.ContainsAny(text, "0123456789-") {
		text = volatile.ReplaceAllStringFunc(text, func(match string) string {
			kind := volatile.SubexpNames()[1+slices.Index(volatile.FindStringSubmatch(match)[1:], match)]
			if kind != "time" && strings.Contains(previous, strings.Trim(match, ":/")) {
				return "<same " + kind + ">"
			}
			return "<" + kind + ">"
		})
	}
	a[at] = text
}

// summarize keeps of an error its reason and causes, and of a success the object.
func summarize(got reply, previous object, managers []string) answer {
	a := answer{"http": strconv.Itoa(got.status)}
	for _, warning := range got.warnings {
		a["warning "+anyUID.ReplaceAllString(warning, "<uid>")] = "given"
	}
	if !got.ok() {
		a["reason"] = fmt.Sprint(got.body["reason"])
		for _, cause := range items(lookup(got.body, "details.causes")) {
			a[fmt.Sprintf("cause %v (%v)", lookup(cause, "field"), lookup(cause, "reason"))] = "reported"
		}
		return a
	}
	shown := decode[object](encode(got.body))
	for _, item := range append([]any{shown}, items(shown["items"])...) {
		metadata, _ := lookup(item, "metadata").(object)
		if version := metadata["resourceVersion"]; version != nil {
			metadata["resourceVersion"] = version == lookup(previous, "metadata.resourceVersion") && shown["items"] == nil
		}
		if name, named := metadata["name"].(string); named && metadata["generateName"] != nil {
			metadata["name"] = name[:max(len(name)-5, 0)]
		}
		owned := object{}
		for _, entry := range items(metadata["managedFields"]) {
			if manager := fmt.Sprint(lookup(entry, "manager")); slices.Contains(managers, manager) {
				owned[fmt.Sprint(manager, "/", lookup(entry, "operation"), "/", lookup(entry, "subresource"), "/", lookup(entry, "apiVersion"))] = lookup(entry, "fieldsV1")
			}
		}
		if metadata != nil {
			metadata["managedFields"] = owned
		}
	}
	a.add("object", shown, encode(previous))
	return a
}

func (a answer) addTable(table object) {
	for i, column := range items(table["columnDefinitions"]) {
		name := fmt.Sprint(lookup(column, "name"))
		a["table.column."+strconv.Itoa(i)] = fmt.Sprintln(name, lookup(column, "type"), lookup(column, "format"), lookup(column, "priority"))
		if !slices.Contains([]string{"Age", "Created At", "CreatedAt", "Duration", "First Seen", "Last Seen", "Last Schedule", "TimeAdded"}, name) {
			for j, row := range items(table["rows"]) {
				a.add(fmt.Sprintf("table.row.%d.%s", j, name), items(lookup(row, "cells"))[i], "")
			}
		}
	}
}

// known is a way in which minicp rightly differs from the recording.
type known struct {
	Reason string `json:"reason"`
	// Profiles, Tests and Facts are regular expressions.
	Profiles string `json:"profiles"`
	Tests    string `json:"tests"`
	Facts    string `json:"facts"`
}

// recording holds the answers of one file, by name.
type recording struct {
	answers map[string]answer
	known   [][2]*regexp.Regexp
}

// readAnswers takes a missing file for an empty one.
func readAnswers(t *testing.T, file string) map[string]answer {
	packed, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return map[string]answer{}
	}
	reader := must(gzip.NewReader(bytes.NewReader(must(packed, err)(t))))(t)
	return decode[map[string]answer](string(must(io.ReadAll(reader))(t)))
}

func writeAnswers(file string, answers map[string]answer) error {
	if len(answers) == 0 {
		return os.RemoveAll(file)
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := io.WriteString(writer, encode(answers))
	return errors.Join(err, writer.Close(), os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, packed.Bytes(), 0o644))
}

// openRecording reads a file of answers, or when recording, writes it at the end of the test.
func openRecording(t *testing.T, name string) *recording {
	file, inherited := filepath.Join("testdata", "answers", name+".json.gz"), map[string]answer{}
	if *profileName != defaultProfile {
		file, inherited = filepath.Join(filepath.Dir(file), *profileName, filepath.Base(file)), readAnswers(t, file)
	}
	r := &recording{answers: map[string]answer{}}
	if *record != "" {
		t.Cleanup(func() {
			maps.DeleteFunc(r.answers, func(name string, a answer) bool { return maps.Equal(a, inherited[name]) })
			if err := writeAnswers(file, r.answers); err != nil {
				t.Error(err)
			}
		})
		return r
	}
	r.answers = inherited
	maps.Copy(r.answers, readAnswers(t, file))
	for _, k := range readYAML[[]known](t, "testdata/known.yaml") {
		if regexp.MustCompile(k.Profiles).MatchString(*profileName) {
			r.known = append(r.known, [2]*regexp.Regexp{regexp.MustCompile(k.Tests), regexp.MustCompile(k.Facts)})
		}
	}
	return r
}

// compare records an answer, or reports how it differs from the recorded one.
func (r *recording) compare(t *testing.T, name string, got answer) {
	t.Helper()
	if *record != "" {
		r.answers[name] = got
		return
	}
	want, recorded := r.answers[name]
	if !recorded {
		t.Errorf("%s: no answer is recorded; run `make record`", name)
		return
	}
	both := maps.Clone(want)
	maps.Copy(both, got)
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(both)) {
		theirs, inWant := want[key]
		ours, inGot := got[key]
		if inWant == inGot && theirs == ours || want["http"] != got["http"] && strings.HasPrefix(key, "object") || strings.HasPrefix(key, "table") && want["http"] != got["http"] {
			continue
		}
		if !slices.ContainsFunc(r.known, func(k [2]*regexp.Regexp) bool { return k[0].MatchString(t.Name()+" "+name) && k[1].MatchString(key) }) {
			lines = append(lines, fmt.Sprintf("%s: upstream %q, minicp %q", key, theirs, ours))
		}
	}
	if len(lines) > 0 {
		t.Errorf("%s\n%s", name, strings.Join(lines, "\n"))
	}
}
