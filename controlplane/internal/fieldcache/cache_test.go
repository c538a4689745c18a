package fieldcache

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/managedfields"
	clientscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds"
	"github.com/minicp-dev/minicp/controlplane/internal/openapi"
)

var models = openapi.NewModels(func() *runtime.Scheme { return clientscheme.Scheme })

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// edit changes one place in v. where picks the place and what the value, so that edits
// of one place with other values test whether a fingerprint tells them apart.
func edit(where, what *rand.Rand, v reflect.Value) {
	switch value := v.Addr().Interface().(type) {
	case *metav1.Time:
		*value = pick(what, metav1.Time{}, metav1.Unix(100, 0), metav1.Unix(100, 5000), metav1.Unix(200, 0))
	case *metav1.MicroTime:
		*value = pick(what, metav1.MicroTime{}, metav1.NewMicroTime(time.Unix(100, 0)), metav1.NewMicroTime(time.Unix(100, 5)), metav1.NewMicroTime(time.Unix(100, 5000)))
	case *resource.Quantity:
		*value = pick(what, resource.Quantity{}, resource.MustParse("1"), resource.MustParse("1000m"), resource.MustParse("2"))
	case *intstr.IntOrString:
		*value = pick(what, intstr.FromInt32(0), intstr.FromInt32(1), intstr.FromString("1"))
	case *runtime.RawExtension:
		value.Raw = pick(what, nil, []byte(`{"a":1}`), []byte(`{"b":1}`))
	case *metav1.TypeMeta, *[]metav1.ManagedFieldsEntry:
	default:
		editKind(where, what, v)
	}
}

func editKind(where, what *rand.Rand, v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		v.SetString(pick(what, "", "a", "b", "10.0.0.1"))
	case kind == reflect.Bool:
		v.SetBool(what.IntN(2) == 0)
	case v.CanInt():
		v.SetInt(what.Int64N(3))
	case v.CanUint():
		v.SetUint(what.Uint64N(3))
	case kind == reflect.Struct && v.NumField() > 0:
		edit(where, what, v.Field(where.IntN(v.NumField())))
	case kind == reflect.Struct || what.IntN(8) == 0:
		v.SetZero()
	case kind == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		edit(where, what, v.Elem())
	case kind == reflect.Map:
		if v.IsNil() || what.IntN(8) == 0 {
			v.Set(reflect.MakeMap(v.Type()))
		}
		if value := reflect.New(v.Type().Elem()).Elem(); what.IntN(8) > 0 {
			edit(where, what, value)
			v.SetMapIndex(reflect.ValueOf(pick(what, "a", "b")).Convert(v.Type().Key()), value)
		}
	case what.IntN(8) == 0:
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	default:
		if v.Len() == 0 || what.IntN(4) == 0 {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			for _, key := range []string{"Name", "Type", "IP", "UID"} {
				if item := v.Index(v.Len() - 1); item.Kind() == reflect.Struct && item.FieldByName(key).Kind() == reflect.String {
					item.FieldByName(key).SetString(pick(what, "a", "b", "10.0.0.1"))
				}
			}
		}
		edit(where, what, v.Index(what.IntN(v.Len())))
	}
}

func endpointFor(t *testing.T, obj runtime.Object, asked *int) (Endpoint, *managedfields.FieldManager) {
	scheme := kinds.Scheme()
	known, _, err := clientscheme.Scheme.ObjectKinds(obj)
	if err != nil {
		t.Fatal(err)
	}
	hub := schema.GroupVersion{Group: known[0].Group, Version: runtime.APIVersionInternal}
	library, err := managedfields.NewDefaultFieldManager(models, runtime.UnsafeObjectConvertor(scheme), scheme, scheme, known[0], hub, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	return Endpoint{Kind: known[0], FieldManager: func() (*managedfields.FieldManager, error) {
		*asked++
		return library, nil
	}}, library
}

func TestAnswersAreThoseOfTheLibrary(t *testing.T) {
	t.Parallel()
	start := time.Now().Add(-time.Minute)
	sameAge := cmp.Comparer(func(a, b *metav1.Time) bool { return a.Equal(b) || a.After(start) && b.After(start) })
	for _, empty := range []runtime.Object{
		&corev1.Pod{}, &corev1.Node{}, &corev1.Event{}, &corev1.Service{}, &corev1.Secret{}, &corev1.PersistentVolumeClaim{},
		&appsv1.StatefulSet{}, &appsv1.ControllerRevision{}, &batchv1.Job{}, &discoveryv1.EndpointSlice{}, &rbacv1.ClusterRole{},
	} {
		t.Run(reflect.TypeOf(empty).Elem().Name(), func(t *testing.T) {
			cache, what, asked, writes := New(models.Type), rand.New(rand.NewPCG(1, 2)), 0, 0
			endpoint, library := endpointFor(t, empty, &asked)
			for run := range 600 {
				old := empty.DeepCopyObject()
				for _, manager := range []string{"one", pick(what, "one", "other")} {
					obj, where := old.DeepCopyObject(), rand.New(rand.NewPCG(uint64(run/10), 0))
					edit(where, what, reflect.ValueOf(obj).Elem())
					got := obj.DeepCopyObject()
					if err := cache.Update(endpoint, old, got, manager); err != nil {
						t.Fatal(err)
					}
					obj, err := asDecoded(obj)
					if err != nil {
						t.Fatal(err)
					}
					want := library.UpdateNoErrors(old, obj, manager).(metav1.Object).GetManagedFields()
					if diff := cmp.Diff(want, got.(metav1.Object).GetManagedFields(), sameAge, cmpopts.EquateEmpty()); diff != "" {
						t.Fatalf("run %d, by %s:\n%s\nmanagedFields (-library +cache):\n%s", run, manager, cmp.Diff(old, obj), diff)
					}
					for i := range want {
						want[i].Time = new(metav1.Unix(1, 0))
					}
					old, writes = obj, writes+1
				}
			}
			if asked > writes*2/3 {
				t.Errorf("the library was asked for %d of %d writes", asked, writes)
			}
		})
	}
}

func TestPodsOfManyOwnersAndAddressesShareAnAnswer(t *testing.T) {
	t.Parallel()
	cache, asked := New(models.Type), 0
	endpoint, library := endpointFor(t, &corev1.Pod{}, &asked)
	for i := range 10 {
		created := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{UID: types.UID(fmt.Sprint("a-", i))}}}}
		if err := cache.Update(endpoint, &corev1.Pod{}, created, "controller"); err != nil {
			t.Fatal(err)
		}
		started := created.DeepCopy()
		started.Status.PodIPs = []corev1.PodIP{{IP: fmt.Sprint("10.0.0.", i)}}
		want := library.UpdateNoErrors(created, started.DeepCopy(), "kubelet").(*corev1.Pod)
		if err := cache.Update(endpoint, created, started, "kubelet"); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want.ManagedFields, started.ManagedFields, cmpopts.IgnoreTypes(&metav1.Time{})); diff != "" {
			t.Error(diff)
		}
	}
	if asked != 2 {
		t.Errorf("the library was asked %d times, want twice", asked)
	}
}

func TestClaimsReservedForTheirOwnersShareAnAnswer(t *testing.T) {
	t.Parallel()
	cache, asked := New(models.Type), 0
	endpoint, library := endpointFor(t, &resourcev1.ResourceClaim{}, &asked)
	for i := range 10 {
		// The last two are reserved for other pods.
		owner, consumer := types.UID(fmt.Sprint("a-", i)), types.UID(fmt.Sprint("a-", i+i/8))
		created := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{UID: owner}}}}
		if err := cache.Update(endpoint, &resourcev1.ResourceClaim{}, created, "controller"); err != nil {
			t.Fatal(err)
		}
		reserved := created.DeepCopy()
		reserved.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{UID: consumer}}
		want := library.UpdateNoErrors(created, reserved.DeepCopy(), "scheduler").(*resourcev1.ResourceClaim)
		if err := cache.Update(endpoint, created, reserved, "scheduler"); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want.ManagedFields, reserved.ManagedFields, cmpopts.IgnoreTypes(&metav1.Time{})); diff != "" {
			t.Error(diff)
		}
	}
	if asked != 3 {
		t.Errorf("the library was asked %d times, want 3", asked)
	}
}
