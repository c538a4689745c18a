package listcache

import (
	goruntime "runtime"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestListsAreEncodedAsTheLibraryDoesAndItemsOnce(t *testing.T) {
	var cache Cache
	known, plain := cache.encodings(), scheme.Codecs.WithoutConversion()
	list := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "9", Continue: "next", RemainingItemCount: new(int64(4))}}
	for _, meta := range []metav1.ObjectMeta{
		{Name: "a<", UID: "a", ResourceVersion: "1"}, {Name: "b", UID: "b", ResourceVersion: "1"},
		{Name: "a<", UID: "a", ResourceVersion: "2", Labels: map[string]string{"new": "label"}}, {Name: "not stored"},
	} {
		list.Items = append(list.Items, corev1.Pod{ObjectMeta: meta})
		for _, info := range plain.SupportedMediaTypes() {
			want := runtime.EncodeOrDie(plain.EncoderForVersion(info.Serializer, corev1.SchemeGroupVersion), list)
			if got := runtime.EncodeOrDie(cache.Wrap(plain).EncoderForVersion(info.Serializer, corev1.SchemeGroupVersion), list); got != want {
				t.Errorf("%s:\n got %q\nwant %q", info.MediaType, got, want)
			}
		}
	}
	size := 0
	for _, data := range known.byItem {
		size += len(data)
	}
	if len(known.byItem) != 6 || size != known.bytes {
		t.Errorf("three stored items in two formats left %d encodings of %d bytes, and %d were encoded", len(known.byItem), size, known.bytes)
	}
	goruntime.KeepAlive(known)
}
