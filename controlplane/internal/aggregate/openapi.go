package aggregate

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/controlplane/internal/openapi"
	// maxOpenAPIBytes bounds an extension server's OpenAPI document.
)

// maxOpenAPIBytes bounds an extension server's OpenAPI document.
const maxOpenAPIBytes = 32 << 20

// openAPI holds an extension server's OpenAPI documents for one group version. Either may be nil.
type openAPI struct{ v2, v3 []byte }

// fetchOpenAPI runs with each successful availability check. A server need not serve OpenAPI.
func (r *remote) fetchOpenAPI(ctx context.Context, version schema.GroupVersion) {
	fetch := func(path string) []byte {
		if document, err := r.get(ctx, path, maxOpenAPIBytes); err == nil && json.Valid(document) {
			return document
		}
		return nil
	}
	r.openAPI.Store(&openAPI{v2: fetch("openapi/v2"), v3: fetch("openapi/v3/apis/" + version.String())})
}

// OpenAPI returns the documents that extension servers had at their last availability check.
func (a *Aggregator) OpenAPI() (documents []openapi.Extension) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for version, r := range a.remotes {
		if fetched := r.openAPI.Load(); fetched != nil {
			documents = append(documents, openapi.Extension{Path: "apis/" + version.String(), V2: fetched.v2, V3: fetched.v3})
		}
	}
	slices.SortFunc(documents, func(a, b openapi.Extension) int { return strings.Compare(a.Path, b.Path) })
	return documents
}
