package dump

import (
	"strings"
	"testing"
)

func TestCustomResourcesLoseTheirValues(t *testing.T) {
	t.Parallel()
	const widget = `
apiVersion: example.com/v1
kind: Widget
metadata: {name: w, labels: {env: kept-1}}
spec:
  extraEnv: [{name: A, value: private}, {name: B, valueFrom: {secretKeyRef: {name: kept-2, key: k}}}]
  envVars: {A: private, B: {value: private}}
  environment: [A=private, kept-3]
  secretRef: {apiVersion: v1, kind: Secret, name: s, type: kept-4}
  manifests:
  - {apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: hunter2}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {key: private}}`
	d, err := ReadFiles(t.Context(), strings.NewReader(widget), "-")
	if err != nil {
		t.Fatal(err)
	}
	for keepValues, private := range map[bool]int{false: 0, true: 5} {
		var out strings.Builder
		if _, err := d.Write(&out, keepValues, false); err != nil {
			t.Fatal(err)
		}
		if text := out.String(); strings.Contains(text, "hunter2") || strings.Count(text, "private") != private || strings.Count(text, "kept-") != 4 {
			t.Errorf("with keepValues %t, the dump is:\n%s", keepValues, text)
		}
	}
	if copied, err := withoutSecrets(d.items[0]); err != nil || strings.Contains(string(copied), "hunter2") {
		t.Errorf("from a live cluster: %s, %v", copied, err)
	}
}
