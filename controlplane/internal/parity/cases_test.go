package parity

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// library is testdata/cases/bases.yaml, which describes the format of cases.
type library struct {
	Paths map[string]string `json:"paths"`
	Bases map[string]object `json:"bases"`
}

func TestCases(t *testing.T) {
	t.Parallel()
	s, bases := connect(t), readYAML[library](t, "testdata/cases/bases.yaml")
	s.createNamespace(t, "shared", nil)
	for _, file := range must(filepath.Glob("testdata/cases/*.yaml"))(t) {
		group := strings.TrimSuffix(filepath.Base(file), ".yaml")
		if group == "bases" || slices.Contains(currentProfile(t).Skip, group) {
			continue
		}
		t.Run(group, func(t *testing.T) {
			answers, cases := openRecording(t, group), readYAML[object](t, file)
			for _, name := range slices.Sorted(maps.Keys(cases)) {
				t.Run(name, func(t *testing.T) {
					p := player{t: t, server: s, library: bases, ns: "shared", managers: []string{"apidiff"}}
					p.name = fmt.Sprintf("c%08x", crc32.ChecksumIEEE([]byte(name)))
					for i, answer := range p.play(cases[name]) {
						answers.compare(t, fmt.Sprintf("%s, request %d", name, i+1), answer)
					}
				})
			}
		})
	}
}

func TestDiscovery(t *testing.T) {
	t.Parallel()
	answers, got := openRecording(t, "discovery"), answer{}
	for key, entry := range connect(t).resources {
		got[key] = fmt.Sprintln(entry.Kind, entry.Namespaced, slices.Sorted(slices.Values(entry.Verbs)), entry.ShortNames, entry.Categories)
	}
	answers.compare(t, "resources", got)
}

func TestDefaultRoles(t *testing.T) {
	t.Parallel()
	if len(currentProfile(t).Gates) > 0 {
		t.Skip("minicp's default roles follow the version, and not the gates")
	}
	s, answers := connect(t), openRecording(t, "default-roles")
	for _, resource := range []string{"clusterroles", "clusterrolebindings", "roles", "rolebindings"} {
		got := answer{}
		list := s.call(t, request{method: http.MethodGet, path: "/apis/rbac.authorization.k8s.io/v1/" + resource + "?labelSelector=kubernetes.io/bootstrapping"})
		for _, item := range items(list.body["items"]) {
			if lookup(item, "aggregationRule") != nil {
				delete(item.(object), "rules") // No controller fills them in while recording.
			}
			for _, field := range []string{"metadata.labels", "metadata.annotations", "aggregationRule", "rules", "roleRef", "subjects"} {
				got[fmt.Sprintln(lookup(item, "metadata.namespace"), lookup(item, "metadata.name"), field)] = encode(lookup(item, field))
			}
		}
		answers.compare(t, resource, got)
	}
}

// player plays one case.
type player struct {
	t *testing.T
	*server
	library
	name, ns          string
	last              object
	created, managers []string
}

func (p *player) play(steps any) (answers []answer) {
	if items(steps) == nil {
		steps = []any{steps}
	}
	for _, step := range items(steps) {
		lines, hasPayload := step.(object)
		if !hasPayload {
			lines = object{step.(string): nil}
		}
		for line, payload := range lines {
			switch {
			case line == "namespace":
				p.ns = p.name
				p.created = append(p.created, p.createNamespace(p.t, p.ns, payload))
			case line == "pause" && *record != "":
				time.Sleep(400 * time.Millisecond) // upstream gives no sign that its caches have caught up
			case line != "pause" && line != "alone":
				answers = append(answers, p.step(p.expand(line).(string), payload))
			}
		}
	}
	for _, at := range slices.Backward(p.created) {
		p.remove(p.t, at)
	}
	return answers
}

var placeholder = regexp.MustCompile(`\$x\d+|"\$last\.[\w.]+"`)

func (p *player) expand(value any) any {
	text := strings.NewReplacer("$name", p.name, "$ns", p.ns).Replace(encode(value))
	return decode[any](placeholder.ReplaceAllStringFunc(text, func(match string) string {
		if n, err := strconv.Atoi(match[2:]); err == nil {
			return strings.Repeat("x", n)
		}
		return encode(lookup(p.last, strings.TrimPrefix(strings.Trim(match, `"`), "$last.")))
	}))
}

// body builds what a step sends.
func (p *player) body(verb string, base object, payload any) any {
	var body any = object{}
	switch verb {
	case "json":
		return payload
	case "get", "list":
		return nil
	case "create", "put", "apply":
		body = base
	case "update":
		body = p.expand(p.last)
	}
	edits := object{}
	given, _ := payload.(object)
	for key, value := range given {
		head, _, _ := strings.Cut(key, ".")
		edits[cmp.Or(p.Paths[head], head)+key[len(head):]] = value
	}
	for _, key := range slices.Sorted(maps.Keys(edits)) {
		body = assign(body, strings.Split(key, "."), edits[key], verb == "merge" || verb == "strategic")
	}
	return body
}

func (p *player) step(line string, payload any) answer {
	words, query, options := strings.Fields(line), url.Values{}, map[string]string{}
	for _, word := range words[3:] {
		if key, value, _ := strings.Cut(word, "="); slices.Contains([]string{"table", "bare", "retry", "as", "group", "name", "ignore", "message"}, key) {
			options[key] = value
		} else {
			query.Set(key, value)
		}
	}
	verb := words[0]
	baseName, subresource, _ := strings.Cut(words[1], "/")
	base := p.expand(p.Bases[baseName]).(object)
	ignored := append(items(base["racy"]), options["ignore"])
	delete(base, "racy")
	name, named := lookup(base, "metadata.name").(string)
	if !named || options["name"] != "" {
		name = cmp.Or(options["name"], p.name)
	}
	if _, bare := options["bare"]; bare {
		base = object{"apiVersion": base["apiVersion"], "kind": base["kind"]}
	}
	assign(base, []string{"metadata", "name"}, name, false)
	collection := p.collection(base, p.ns)
	at := collection
	if subresource != "" || verb != "create" && verb != "list" && verb != "deleteall" {
		at = path.Join(collection, url.PathEscape(name), subresource)
	}
	r := request{
		path: at + "?" + query.Encode(), as: options["as"], group: options["group"], body: p.body(verb, base, p.expand(payload)),
		method: cmp.Or(map[string]string{"create": "POST", "put": "PUT", "update": "PUT", "get": "GET", "list": "GET", "delete": "DELETE", "deleteall": "DELETE"}[verb], "PATCH"),
		contentType: map[string]string{
			"merge": mergePatch, "strategic": "application/strategic-merge-patch+json", "json": "application/json-patch+json", "apply": "application/apply-patch+yaml",
		}[verb],
	}
	p.managers = append(p.managers, query.Get("fieldManager"))

	var table object
	if _, wanted := options["table"]; wanted {
		dry := r
		dry.accept, dry.path = asTable, r.path+"&dryRun=All"
		table = p.call(p.t, dry).body
	}
	got := p.send(r, words[2], options)
	a := summarize(got, p.last, p.managers)
	a.addTable(table)
	if _, wanted := options["message"]; wanted {
		a.add("message", got.body["message"], "")
	}
	for _, prefix := range ignored {
		maps.DeleteFunc(a, func(key, _ string) bool {
			return prefix != "" && (strings.HasPrefix(key, fmt.Sprint("object.", prefix)) || key == "object.metadata.resourceVersion")
		})
	}
	if made, is := lookup(got.body, "metadata.name").(string); is && got.status == http.StatusCreated && subresource == "" && !query.Has("dryRun") {
		p.created = append(p.created, collection+"/"+url.PathEscape(made))
	}
	if got.ok() && got.body["kind"] != "Status" {
		p.last = got.body
	}
	return a
}

// send repeats a step that is marked so until it gets the expected answer.
func (p *player) send(r request, status string, options map[string]string) reply {
	text, retries := options["retry"]
	timeout := 10 * time.Second
	if *profileName != defaultProfile {
		// The case says what the default profile answers, which may never come.
		timeout = 2 * time.Second
	}
	for deadline := time.Now().Add(timeout); ; {
		got := p.call(p.t, r)
		expected := status == "any" || strconv.Itoa(got.status) == status
		if retries && (!expected || !strings.Contains(encode(got.body), text)) && time.Now().Before(deadline) {
			continue
		}
		if !expected && *record != "" && *profileName == defaultProfile {
			p.t.Errorf("%s %s: upstream answers %d, not %s: %v", r.method, r.path, got.status, status, got.body["message"])
		}
		return got
	}
}
