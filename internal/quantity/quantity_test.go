package quantity

import (
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestParse(t *testing.T) {
	for _, text := range []string{"1", "250m", "1e999", "1e-999", "9999999Ei", "1E", "1e0003", strings.Repeat("9", MaxDigits)} {
		if q, err := Parse(text); err != nil || Check(q) != nil {
			t.Errorf("%s: %v, %v", text, err, Check(q))
		}
	}
	for _, text := range []string{"1e999999999", "1e-999999999", "1E+1000", "10e999", "e999999999", "0e99999", "1e4294967296", strings.Repeat("9", MaxDigits+1)} {
		if _, err := Parse(text); !errors.Is(err, ErrRange) {
			t.Errorf("%.20s: got %v", text, err)
		}
	}
	if err := Check(resource.MustParse("1e999999999")); !errors.Is(err, ErrRange) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyQuantityFieldsAreChecked(t *testing.T) {
	pod := reflect.TypeFor[*corev1.Pod]()
	for document, want := range map[string]string{
		`{"metadata":{"labels":{"commit":"1e45678"}}}`:                                   "",
		`{"spec":{"containers":[{},{"resources":{"requests":{"cpu":"1e-999999999"}}}]}}`: "spec.containers[1].resources.requests.cpu: quantity is out",
		`{"spec":{"volumes":[{"emptyDir":{"sizeLimit":1e-999999999}}]}}`:                 "spec.volumes[0].emptyDir.sizeLimit: ",
		`{"spec":{"overhead":{"cpu":"1\u0065999999999"}}}`:                               "spec.overhead.cpu: ",
		`{"spec":{"overhead":{"cpu":"1e-999999999","cpu":"1"}}}`:                         "spec.overhead.cpu: ",
		`{"spec":{"overhead":"1e999999999"}, "broken`:                                    "",
	} {
		if err := CheckJSON([]byte(document), pod); (err == nil) != (want == "") || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", document, err, want)
		}
	}
	for patch, rejected := range map[string]bool{
		`[{"op":"add","path":"/metadata/labels/commit","value":"1e45678"}]`:                           false,
		`[{"op":"add","path":"/spec/containers/0/resources/limits/cpu","value":"1e-999999999"}]`:      true,
		`[{"op":"add","path":"/spec/containers/-","value":{"resources":{"limits":{"a":"1e99999"}}}}]`: true,
	} {
		if err := CheckJSONPatch([]byte(patch), pod); errors.Is(err, ErrRange) != rejected {
			t.Errorf("%s: got %v", patch, err)
		}
	}
}

func TestProtobufIsCheckedAndStoredValuesAreClamped(t *testing.T) {
	check := func(pod *corev1.Pod) error {
		data, err := pod.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		return CheckProtobuf(data, new(corev1.Pod).Unmarshal)
	}
	pod := &corev1.Pod{Spec: corev1.PodSpec{Hostname: "1e45678", Overhead: corev1.ResourceList{"memory": resource.MustParse("1Gi")}}}
	if err := check(pod); err != nil {
		t.Error(err)
	}
	pod.Spec.Overhead["cpu"] = resource.MustParse("1e999999999")
	if err := check(pod); !errors.Is(err, ErrRange) {
		t.Errorf("got %v", err)
	}
	Clamp(pod)
	if overhead := pod.Spec.Overhead; overhead.Cpu().Value() != math.MaxInt64 || overhead.Memory().String() != "1Gi" {
		t.Errorf("clamped to %v", overhead)
	}
}
