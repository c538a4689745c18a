package delta

import (
	"math/rand"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	"k8s.io/apimachinery/pkg/api/resource"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

var codec = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)

// decodeWhole returns nil if the codec fails.
func decodeWhole(like runtime.Object, data []byte) runtime.Object {
	obj := reflect.New(reflect.TypeOf(like).Elem()).Interface().(runtime.Object)
	if _, _, err := codec.Decode(data, nil, obj); err != nil {
		return nil
	}
	reflect.ValueOf(obj).Elem().FieldByName("TypeMeta").SetZero()
	return obj
}

func store(t *testing.T, obj runtime.Object) Base {
	t.Helper()
	obj = obj.DeepCopyObject()
	reflect.ValueOf(obj).Elem().FieldByName("TypeMeta").SetZero()
	data, err := runtime.Encode(codec, obj)
	if err != nil {
		t.Fatal(err)
	}
	return Base{decodeWhole(obj, data), data}
}

// mix replaces random parts of a by those of b.
func mix(random *rand.Rand, a, b reflect.Value) {
	switch kind := a.Kind(); {
	case !a.CanSet():
	case random.Intn(8) == 0:
		a.Set(b)
	case kind == reflect.Struct:
		for i := range a.NumField() {
			mix(random, a.Field(i), b.Field(i))
		}
	case kind == reflect.Pointer && !a.IsNil() && !b.IsNil():
		mix(random, a.Elem(), b.Elem())
	case kind == reflect.Slice && a.Type().Elem().Kind() == reflect.Struct:
		for i := range min(a.Len(), b.Len()) {
			mix(random, a.Index(i), b.Index(i))
		}
	}
}

func TestDecodeGivesWhatTheCodecDoesForEveryKind(t *testing.T) {
	t.Parallel()
	kinds, decoded := 0, 0
	const rounds = 10
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		if _, stored := reflect.New(goType).Interface().(metav1.Object); !stored || kind.Version != "v1" && kind.Version != "v2" {
			continue
		}
		kinds++
		for seed := range int64(rounds) {
			random, filler := rand.New(rand.NewSource(seed)), fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(seed), scheme.Codecs).NumElements(0, 2)
			var bases [2]Base
			for i := range bases {
				obj := reflect.New(goType).Interface().(runtime.Object)
				filler.Fill(obj)
				bases[i] = store(t, obj)
			}
			next := bases[0].Object.DeepCopyObject()
			mix(random, reflect.ValueOf(next).Elem(), reflect.ValueOf(bases[1].Object.DeepCopyObject()).Elem())
			want := store(t, next)
			for _, second := range []Base{{}, bases[1]} {
				if got := Decode(want.Data, bases[0], second); got != nil {
					decoded++
					if !reflect.DeepEqual(got, want.Object) {
						t.Fatalf("%s with seed %d (-codec +delta):\n%s", kind, seed, cmp.Diff(want.Object, got))
					}
				}
			}
			for _, base := range bases {
				if !reflect.DeepEqual(base.Object, decodeWhole(base.Object, base.Data)) {
					t.Fatalf("%s with seed %d: a base was changed", kind, seed)
				}
			}
		}
	}
	if tried := 2 * kinds * rounds; kinds < 50 || decoded < tried*95/100 {
		t.Errorf("only %d of %d objects of %d kinds were decoded", decoded, tried, kinds)
	}
}

func newPod(name, limit string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "web"}}, Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: "app", Env: []corev1.EnvVar{{Name: "A"}},
		Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(limit)}},
	}}}}
}

func TestEqualPartsOfBothBasesAreShared(t *testing.T) {
	t.Parallel()
	pod, sibling := newPod("a", "2"), newPod("b", "3")
	before := store(t, pod)
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady}}
	pod.Status.PodIP, sibling.Status.Conditions = "10.0.0.1", pod.Status.Conditions
	other := store(t, sibling)
	got := Decode(store(t, pod).Data, before, other).(*corev1.Pod)
	if &got.Spec.Containers[0] != &before.Object.(*corev1.Pod).Spec.Containers[0] || &got.Status.Conditions[0] != &other.Object.(*corev1.Pod).Status.Conditions[0] {
		t.Error("the containers and conditions are not shared")
	}
	got = Decode(before.Data, Base{}, other).(*corev1.Pod)
	if &got.Spec.Containers[0].Env[0] != &other.Object.(*corev1.Pod).Spec.Containers[0].Env[0] {
		t.Error("the variables are not shared")
	}
}

func TestUnusualDataIsLeftToTheCodec(t *testing.T) {
	t.Parallel()
	base := store(t, newPod("a", "2"))
	otherKind, err := runtime.Encode(codec, &corev1.Node{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}})
	if err != nil {
		t.Fatal(err)
	}
	for name, data := range map[string][]byte{
		"JSON": []byte(`{"kind":"Pod"}`), "nothing": nil, "another kind": otherKind, "a huge quantity": store(t, newPod("a", "1e2000")).Data,
	} {
		if got := Decode(data, base, Base{}); got != nil {
			t.Errorf("%s gives %v", name, got)
		}
	}
}

func TestDamagedDataGivesNothingOrWhatTheCodecDoes(t *testing.T) {
	t.Parallel()
	base, whole, random := store(t, newPod("a", "2")), store(t, newPod("b", "3")).Data, rand.New(rand.NewSource(1))
	for range 20_000 {
		data := slices.Clone(whole)
		data[random.Intn(len(data))] = byte(random.Intn(256))
		if got := Decode(data, base, Base{}); got != nil && !reflect.DeepEqual(got, decodeWhole(got, data)) {
			t.Fatalf("%q gives %v", data, got)
		}
	}
}
