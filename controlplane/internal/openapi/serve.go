package openapi

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/emicklei/go-restful/v3"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdlisters "k8s.io/apiextensions-apiserver/pkg/client/listers/apiextensions/v1"
	crdbuilder "k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/kube-openapi/pkg/handler3"
	"k8s.io/kube-openapi/pkg/spec3"

	"github.com/minicp-dev/minicp/internal/features"
)

// Service serves one cluster's documents. Those of custom resources are built from
// the current CRDs on request, so they are never stale.
type Service struct {
	Models  *Models
	Version string
	// Variant is the same for all clusters of the process that serve the same resources.
	Variant  string
	Services []*restful.WebService
	// Routes returns one of the Services with all its routes, which a server need not have compiled yet.
	Routes     func(*restful.WebService) (*restful.WebService, error)
	CRDs       crdlisters.CustomResourceDefinitionLister
	Extensions func() []Extension

	mu     sync.Mutex
	custom map[string]customDocument
}

type customDocument struct {
	hash      string
	json      []byte
	converter func() (managedfields.TypeConverter, error)
}

// Install adds /openapi/v2 and /openapi/v3.
func (s *Service) Install(paths *mux.PathRecorderMux) {
	s.custom = map[string]customDocument{}
	paths.Handle("/openapi/v2", &serviceV2{Service: s})
	paths.HandleFunc("/openapi/v3", s.serveIndex)
	paths.HandlePrefix("/openapi/v3/", http.HandlerFunc(s.serveDocument))
}

func (s *Service) established() ([]*apiextensionsv1.CustomResourceDefinition, error) {
	crds, err := s.CRDs.List(labels.Everything())
	slices.SortFunc(crds, func(a, b *apiextensionsv1.CustomResourceDefinition) int { return strings.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(crds, func(crd *apiextensionsv1.CustomResourceDefinition) bool {
		return !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established)
	}), err
}

func hashOf(crds []*apiextensionsv1.CustomResourceDefinition) string {
	hash := sha256.New()
	for _, crd := range crds {
		hash.Write(fmt.Appendln(nil, crd.UID, crd.ResourceVersion))
	}
	return fmt.Sprintf("%X", hash.Sum(nil))
}

// customByPath groups the definitions by document, such as "apis/example.com/v1".
func (s *Service) customByPath() (map[string][]*apiextensionsv1.CustomResourceDefinition, error) {
	crds, err := s.established()
	byPath := map[string][]*apiextensionsv1.CustomResourceDefinition{}
	for _, crd := range crds {
		for _, version := range crd.Spec.Versions {
			if version.Served {
				path := "apis/" + crd.Spec.Group + "/" + version.Name
				byPath[path] = append(byPath[path], crd)
			}
		}
	}
	return byPath, err
}

var definitionsHash = sync.OnceValue(func() [sha256.Size]byte { return sha256.Sum256(definitionLines) })

// builtInHash is the hash of every built-in document, so that serving the index builds no document.
func (s *Service) builtInHash() string {
	return fmt.Sprintf("%X", sha256.Sum256(fmt.Append(nil, definitionsHash(), s.Variant, *features.Current())))
}

func (s *Service) serveIndex(w http.ResponseWriter, r *http.Request) {
	custom, err := s.customByPath()
	index := handler3.OpenAPIV3Discovery{Paths: map[string]handler3.OpenAPIV3DiscoveryGroupVersion{}}
	add := func(path, hash string) {
		index.Paths[path] = handler3.OpenAPIV3DiscoveryGroupVersion{ServerRelativeURL: "/openapi/v3/" + path + "?hash=" + hash}
	}
	for _, extension := range s.Extensions() {
		if extension.V3 != nil {
			add(extension.Path, fmt.Sprintf("%X", sha256.Sum256(extension.V3)))
		}
	}
	for path, crds := range custom {
		add(path, hashOf(crds))
	}
	builtIn := s.builtInHash()
	for _, service := range s.Services {
		add(strings.Trim(service.RootPath(), "/"), builtIn)
	}
	var document []byte
	if err == nil {
		document, err = json.Marshal(index)
	}
	serve(w, r, document, err)
}

func (s *Service) serveDocument(w http.ResponseWriter, r *http.Request) {
	document, err := s.document(strings.Trim(strings.TrimPrefix(r.URL.Path, "/openapi/v3"), "/"))
	if err == nil && document == nil {
		http.NotFound(w, r)
		return
	}
	if err == nil && strings.Contains(r.Header.Get("Accept"), "+protobuf") {
		w.Header().Set("Content-Type", "application/com.github.proto-openapi.spec.v3.v1.0+protobuf")
		document, err = handler3.ToV3ProtoBinary(document)
	}
	serve(w, r, document, err)
}

func (s *Service) document(path string) ([]byte, error) {
	for _, service := range s.Services {
		if strings.Trim(service.RootPath(), "/") == path {
			return s.documentV3(service)
		}
	}
	for _, extension := range s.Extensions() {
		if extension.Path == path {
			return extension.V3, nil
		}
	}
	document, err := s.customDocument(path)
	return document.json, err
}

// TypeConverter returns the server-side apply schema of a built-in or custom kind, or nil if there is none.
func (s *Service) TypeConverter(kind schema.GroupVersionKind) managedfields.TypeConverter {
	if s.Models.scheme().Recognizes(kind) {
		return s.Models
	}
	var converter managedfields.TypeConverter
	document, err := s.customDocument("apis/" + kind.GroupVersion().String())
	if document.converter != nil {
		converter, err = document.converter()
	}
	utilruntime.HandleError(err)
	return converter
}

// customDocument returns the zero value if no CRD is served at path.
func (s *Service) customDocument(path string) (none customDocument, _ error) {
	custom, err := s.customByPath()
	if err != nil || custom[path] == nil {
		return none, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.custom, func(path string, _ customDocument) bool { return custom[path] == nil })
	if hash := hashOf(custom[path]); s.custom[path].hash != hash {
		document, err := customV3(custom[path], path[strings.LastIndexByte(path, '/')+1:])
		if err != nil {
			return none, err
		}
		s.custom[path] = customDocument{hash, document, sync.OnceValues(func() (managedfields.TypeConverter, error) {
			var parsed spec3.OpenAPI
			if err := json.Unmarshal(document, &parsed); err != nil {
				return nil, err
			}
			return managedfields.NewTypeConverter(parsed.Components.Schemas, false)
		})}
	}
	return s.custom[path], nil
}

func customV3(crds []*apiextensionsv1.CustomResourceDefinition, version string) ([]byte, error) {
	var documents []*spec3.OpenAPI
	for _, crd := range crds {
		document, err := crdbuilder.BuildOpenAPIV3(crd, version, crdbuilder.Options{IncludeSelectableFields: true})
		if err != nil {
			return nil, fmt.Errorf("describing %s: %w", crd.Name, err)
		}
		documents = append(documents, document)
	}
	merged, err := crdbuilder.MergeSpecsV3(documents...)
	if err != nil {
		return nil, err
	}
	return json.Marshal(merged)
}

func serve(w http.ResponseWriter, r *http.Request, document []byte, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	if w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", "application/json")
	}
	w.Header().Set("Vary", "Accept")
	w.Header().Set("Etag", fmt.Sprintf(`"%X"`, sha256.Sum256(document)))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(document))
}
