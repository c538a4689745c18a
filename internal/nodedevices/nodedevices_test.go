package nodedevices

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/plantest"
)

func annotated(text string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{Annotation: text}}}
}

func TestGroupsOfADriverShareAPool(t *testing.T) {
	groups, err := Of(annotated(`[{"driver": "gpu.io", "count": 64}, {"driver": "nic.io"},
		{"driver": "gpu.io", "attributes": {"model": "b", "cores": 4, "ecc": true, "firmware": {"version": "1.2.3"}}}]`))
	if err != nil {
		t.Fatal(err)
	}
	node := &corev1.Node{}
	Annotate(node, groups)
	if groups, err = Of(node); err != nil {
		t.Fatal(err)
	}
	specs := Slices("n", groups)
	var got []string
	for _, spec := range specs {
		got = append(got, fmt.Sprintf("%s+%d of %d", spec.Devices[0].Name, len(spec.Devices)-1, spec.Pool.ResourceSliceCount))
	}
	plantest.Equal(t, got, []string{"gpu-0+63 of 2", "gpu-64+0 of 2", "nic-0+0 of 1"})
	plantest.Equal(t, specs[1].Devices[0].Attributes, map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
		"index": {IntValue: new(int64(64))}, "model": {StringValue: new("b")}, "cores": {IntValue: new(int64(4))},
		"ecc": {BoolValue: new(true)}, "firmware": {VersionValue: new("1.2.3")},
	})
}

func TestBadDescriptions(t *testing.T) {
	for text, want := range map[string]string{
		`[{"driver": "GPU"}]`:                                            "lower-case DNS name",
		`[{"driver": "a", "count": -1}]`:                                 "the count is -1",
		`[{"driver": "a", "count": 1000}, {"driver": "b", "count": 25}]`: "1025 devices are too many",
		`[{"driver": "a", "cuont": 1}]`:                                  "cuont",
		`[{"driver": "a", "attributes": {"a-b": 1}}]`:                    `attribute "a-b": a name is`,
		`[{"driver": "a", "attributes": {"a": 1.5}}]`:                    "not 1.5",
		`[{"driver": "a", "attributes": {"a": null}}]`:                   "exactly one value",
		`[{"driver": "a", "attributes": {"a": {"version": "1"}}}]`:       "no semantic version",
		`[{"driver": "a", "extendedResourceName": "gpu"}]`:               "no extended resource name",
	} {
		if _, err := Of(annotated(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}
