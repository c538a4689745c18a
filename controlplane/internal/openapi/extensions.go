package openapi

import (
	"encoding/json"
	"maps"

	"k8s.io/kube-openapi/pkg/aggregator"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// Extension is the OpenAPI of a group version that an extension API server serves.
type Extension struct {
	// Path is such as "apis/example.com/v1".
	Path string
	// V2 and V3 are JSON. Either may be nil.
	V2, V3 []byte
}

// withExtensionsV2 merges each extension's own paths into a copy of document.
// It skips one that does not parse or merge, so that one bad server cannot break kubectl.
func withExtensionsV2(document *spec.Swagger, extensions []Extension) *spec.Swagger {
	for _, extension := range extensions {
		var parsed spec.Swagger
		if extension.V2 == nil || json.Unmarshal(extension.V2, &parsed) != nil || parsed.Paths == nil {
			continue
		}
		merged := *document
		merged.Definitions, merged.Parameters = maps.Clone(document.Definitions), maps.Clone(document.Parameters)
		merged.Paths = &spec.Paths{Paths: maps.Clone(document.Paths.Paths)}
		own := aggregator.FilterSpecByPathsWithoutSideEffects(&parsed, []string{"/" + extension.Path + "/"})
		if aggregator.MergeSpecsIgnorePathConflictRenamingDefinitionsAndParameters(&merged, own) == nil {
			document = &merged
		}
	}
	return document
}
