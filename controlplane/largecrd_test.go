package controlplane

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/minicp-dev/minicp/internal/mutation"
)

// largeCRDs returns CRDs that each embed a pod's spec with its descriptions, as those of operators do.
func largeCRDs(t testing.TB, count int) string {
	c, err := Start(t.Context(), Config{APIOnly: true})
	must(t, err)
	defer func() { must(t, c.Close()) }()
	var document struct {
		Components struct {
			Schemas map[string]apiextensionsv1.JSONSchemaProps
		}
	}
	core := got(kubernetes.NewForConfig(c.RESTConfig())).CoreV1().RESTClient()
	must(t, json.Unmarshal(got(core.Get().AbsPath("/openapi/v3/api/v1").DoRaw(t.Context())), &document))
	var inline func(apiextensionsv1.JSONSchemaProps) apiextensionsv1.JSONSchemaProps
	inline = func(from apiextensionsv1.JSONSchemaProps) apiextensionsv1.JSONSchemaProps {
		to := apiextensionsv1.JSONSchemaProps{Type: from.Type, Required: from.Required, Properties: map[string]apiextensionsv1.JSONSchemaProps{}}
		switch {
		case len(from.AllOf) > 0:
			to = inline(from.AllOf[0])
		case from.Ref != nil:
			to = inline(document.Components.Schemas[strings.TrimPrefix(*from.Ref, "#/components/schemas/")])
		case from.Type == "":
			to.XIntOrString = true
		case from.Items != nil:
			to.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: new(inline(*from.Items.Schema))}
		case from.AdditionalProperties != nil:
			to.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Schema: new(inline(*from.AdditionalProperties.Schema))}
		}
		for name, property := range from.Properties {
			to.Properties[name] = inline(property)
		}
		to.Description = from.Description
		return to
	}
	var manifests strings.Builder
	for i := range count {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		must(t, yaml.Unmarshal([]byte(strings.ReplaceAll(widgets, "example.com", fmt.Sprintf("large%d.example.com", i))), crd))
		spec := inline(document.Components.Schemas["io.k8s.api.core.v1.PodSpec"])
		spec.Description = crd.Name
		crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"] = spec
		fmt.Fprintf(&manifests, "---\n%s", got(yaml.Marshal(crd)))
	}
	return manifests.String()
}

// BenchmarkClusterWithLargeCRDs is a test that installs an operator's CRDs, from the second cluster of a process on.
func BenchmarkClusterWithLargeCRDs(b *testing.B) {
	mutation.Detect(false)
	defer mutation.Detect(true)
	manifests := largeCRDs(b, 8)
	run := func() {
		c, err := Start(b.Context(), Config{})
		must(b, err)
		must(b, c.ApplyYAML(b.Context(), manifests))
		must(b, c.Close())
	}
	run()
	b.ReportAllocs()
	for b.Loop() {
		run()
	}
	b.ReportMetric(float64(len(manifests))/1e6, "MB-of-YAML")
}
