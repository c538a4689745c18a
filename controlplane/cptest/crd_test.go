package cptest_test

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

func widgetCRD(plural string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.example.com},
		spec: {group: example.com, scope: Namespaced, names: {plural: %[1]s, kind: Widget},
		versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, plural)
}

// The controllers of CRDs stop when they have no work, and each step here needs them again.
func TestCRDsAreServedAndFinalizedAfterAQuietHour(t *testing.T) {
	t.Parallel()
	cptest.Bubble(t, controlplane.Config{APIOnly: true}, func(t *testing.T, cp *cptest.Cluster) {
		awaitCondition := func(name string, holds func(*apiextensionsv1.CustomResourceDefinition, apiextensionsv1.CustomResourceDefinitionConditionType) bool) {
			cptest.Await(cp, "crd/"+name, func(crd *apiextensionsv1.CustomResourceDefinition) bool {
				return holds(crd, apiextensionsv1.Established)
			})
		}
		cp.ApplyYAML(widgetCRD("widgets"))
		cp.ApplyYAML(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}`)

		cp.Advance(time.Hour)
		cp.ApplyYAML(widgetCRD("rivals"))
		awaitCondition("rivals.example.com", apihelpers.IsCRDConditionFalse)

		cp.Restart()
		cp.Advance(time.Hour)
		crds := clientset.NewForConfigOrDie(cp.RESTConfig()).ApiextensionsV1().CustomResourceDefinitions()
		if err := crds.Delete(t.Context(), "widgets.example.com", metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
		cp.AwaitGone("crd/widgets.example.com")
		awaitCondition("rivals.example.com", apihelpers.IsCRDConditionTrue)

		cp.Advance(time.Hour)
		if err := crds.Delete(t.Context(), "rivals.example.com", metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
		cp.AwaitGone("crd/rivals.example.com")
		if cp.Settle(); cp.Client().Discovery().RESTClient().Get().AbsPath("/apis/example.com").Do(t.Context()).Error() == nil {
			t.Error("the group is still in discovery")
		}
	})
}
