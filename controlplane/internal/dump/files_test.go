package dump

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	resourcev1 "k8s.io/api/resource/v1"
)

func read(t *testing.T, text string) (names []string, _ error) {
	d, err := ReadFiles(t.Context(), strings.NewReader(text), "-")
	if err != nil {
		return nil, err
	}
	for _, it := range d.items {
		decoded, err := it.decode()
		if err != nil {
			return nil, err
		}
		names = append(names, it.kind.Kind+"/"+decoded.object.GetName())
	}
	return names, nil
}

const (
	yamlList = `apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      text: |
        - no item
        ---

        items:
    name: a
# a comment
- apiVersion: v1
  kind: Node
  metadata: {name: b}
kind: List
metadata:
  resourceVersion: ""
`
	warning   = "Warning: v1 Endpoints is deprecated in v1.33+; use: discovery.k8s.io/v1 EndpointSlice\n"
	jsonLists = `{"items": [{"metadata": {"name": "a"}}], "kind": "NodeList", "apiVersion": "v1"}
==== START logs for container c of pod n/p ====
{"kind": "Pod", unbalanced
no newline==== END logs for container c of pod n/p ====
{"kind": "PodList", "apiVersion": "v1", "items": null}
{"kind": "Node", "apiVersion": "v1", "metadata": {"name": "b"}}
`
)

func TestEveryFormGivesTheSameObjects(t *testing.T) {
	for name, text := range map[string]string{
		"a YAML list":            yamlList,
		"saved on Windows":       "\xff\xfe" + strings.Join(strings.Split(strings.ReplaceAll(yamlList, "\n", "\r\n"), ""), "\x00") + "\x00",
		"JSON after a warning":   warning + jsonLists + warning,
		"YAML after warnings":    warning + warning + yamlList,
		"cluster-info":           jsonLists,
		"indented, with anchors": "kind: NodeList\napiVersion: v1\nitems:\n  - metadata: {name: a, labels: &same {x: z}}\n  -\n    metadata: {name: b, labels: *same}\n",
		"documents":              "---\n{apiVersion: v1, kind: Node, metadata: {name: a}}\n--- # next\n\n---\napiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: Node, metadata: {name: b}}]\n",
		"JSON documents":         `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}` + "\n---\n" + `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "b"}}`,
	} {
		if got, err := read(t, text); err != nil || !slices.Equal(got, []string{"Node/a", "Node/b"}) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestDamageIsRefusedWithItsPlace(t *testing.T) {
	for _, test := range []struct{ text, want string }{
		{"", "holds no Kubernetes objects"},
		{strings.Split(yamlList, "kind: List")[0], "line 1: the list that starts here has no kind: is the file cut short?"},
		{strings.Replace(yamlList, "{name: b}", "{name: b", 1), "line 14: yaml: line 15"},
		{strings.Replace(yamlList, "{name: b}", "{name: [b]}", 1), "line 14: Node: json: cannot unmarshal array into Go struct field ObjectMeta.metadata.name"},
		{strings.Replace(yamlList, "{name: b}", "{}", 1), `line 14: Node "" has no name`},
		{yamlList + yamlList, `line 20: key "apiVersion" is on line 1 already`},
		{jsonLists[:len(jsonLists)-4], "line 6: the JSON ends early"},
		{strings.Replace(jsonLists, `"items": null`, `"items" null`, 1), "line 5: invalid character"},
		{jsonLists + "error: the server is gone\n", "line 7: invalid character"},
		{"NAME READY\nweb 1/1\n", "line 1: this is no Kubernetes object"},
		{"{apiVersion: v1, kind: Pod, metadata: {name: a}}", "has no containers"},
		{"{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {template: {spec: {containers: [{name: c}]}}}}", "has no selector"},
		{"{apiVersion: v1, kind: Node, metadata: {name: a}, status: {capacity: {cpu: '1e-999999999'}}}", "out of range"},
		{"a: &a [*a]", "aliases expand"},
	} {
		if _, err := read(t, test.text); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q: got %v, want %s", test.text, err, test.want)
		}
	}
}

func TestDevicesOfAnOlderVersion(t *testing.T) {
	d, err := ReadFiles(t.Context(), strings.NewReader(`
{apiVersion: resource.k8s.io/v1beta1, kind: ResourceClaim, metadata: {name: a}, spec: {devices: {requests: [{name: r, deviceClassName: gpu, count: 2}]}}}
---
{apiVersion: resource.k8s.io/v1beta1, kind: ResourceSlice, metadata: {name: a}, spec: {devices: [{name: d, basic: {attributes: {model: {string: x}}}}]}}`), "-")
	if err != nil {
		t.Fatal(err)
	}
	claim, _ := d.items[0].decode()
	slice, _ := d.items[1].decode()
	request := claim.object.(*resourcev1.ResourceClaim).Spec.Devices.Requests[0]
	got := fmt.Sprint(request.Name, request.Exactly.DeviceClassName, request.Exactly.Count, *slice.object.(*resourcev1.ResourceSlice).Spec.Devices[0].Attributes["model"].StringValue)
	if diff := cmp.Diff("rgpu2x", got); diff != "" || claim.unknownFields != nil || slice.unknownFields != nil {
		t.Error(diff, claim.unknownFields, slice.unknownFields)
	}
}
