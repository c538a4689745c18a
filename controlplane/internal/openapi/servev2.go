package openapi

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/munnerz/goautoneg"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdbuilder "k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kube-openapi/pkg/handler"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

const (
	mediaJSON       = "application/json"
	mediaProtobufV2 = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
	// Clients still ask for protobuf by this name.
	mediaProtobufV2Deprecated = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf"
)

// serviceV2 serves /openapi/v2. After a change to a CRD, it builds and encodes only that CRD's part.
type serviceV2 struct {
	*Service

	mu      sync.Mutex
	builtIn *spec.Swagger
	// base is builtIn with the extensions that extensionsHash stands for.
	base           *spec.Swagger
	extensionsHash string
	basePart       *partV2
	crdParts       map[crdGeneration]*partV2
	joined         map[string]joinedV2 // by media type
}

type crdGeneration struct {
	uid        types.UID
	generation int64
}

type joinedV2 struct {
	data []byte
	etag string
}

func (s *serviceV2) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Add("Vary", "Accept")
	media := goautoneg.Negotiate(cmp.Or(r.Header.Get("Accept"), "*/*"), []string{mediaJSON, mediaProtobufV2, mediaProtobufV2Deprecated})
	switch media {
	case "":
		w.WriteHeader(http.StatusNotAcceptable)
		return
	case mediaProtobufV2Deprecated:
		media = mediaProtobufV2
	}
	document, err := s.current(media)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", media)
	w.Header().Set("Etag", document.etag)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(document.data))
}

func (s *serviceV2) current(media string) (none joinedV2, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.updateBase(); err != nil {
		return none, err
	}
	parts, err := s.updateParts()
	if err != nil {
		return none, err
	}
	if known, found := s.joined[media]; found {
		return known, nil
	}
	all, join := entries{}, joinJSON
	for _, part := range parts {
		encoded := part.json
		if media == mediaProtobufV2 {
			join = joinProtobuf
			if encoded, err = part.protobuf(); err != nil {
				return none, err
			}
		}
		all.add(encoded)
	}
	data, err := join(all)
	if err != nil {
		return none, err
	}
	s.joined[media] = joinedV2{data, fmt.Sprintf(`"%X"`, sha256.Sum256(data))}
	return s.joined[media], nil
}

func (s *serviceV2) updateBase() (err error) {
	if s.builtIn == nil {
		if s.builtIn, err = s.documentV2(); err != nil {
			return err
		}
	}
	extensions, hash := s.Extensions(), sha256.New()
	for _, extension := range extensions {
		if extension.V2 != nil {
			hash.Write([]byte(extension.Path))
			hash.Write(extension.V2)
		}
	}
	sum := string(hash.Sum(nil))
	if sum == s.extensionsHash {
		return nil
	}
	base := withExtensionsV2(s.builtIn, extensions)
	part, err := newPartV2(base)
	if err == nil {
		s.base, s.extensionsHash, s.basePart, s.crdParts, s.joined = base, sum, part, nil, map[string]joinedV2{}
	}
	return err
}

// updateParts returns the parts of the document, by falling priority.
func (s *serviceV2) updateParts() ([]*partV2, error) {
	crds, err := s.established()
	if err != nil {
		return nil, err
	}
	parts, current := []*partV2{s.basePart}, map[crdGeneration]*partV2{}
	for _, crd := range crds {
		key := crdGeneration{crd.UID, crd.Generation}
		if current[key] = s.crdParts[key]; current[key] == nil {
			if current[key], err = customPartV2(s.base, crd); err != nil {
				return nil, fmt.Errorf("describing %s: %w", crd.Name, err)
			}
		}
		parts = append(parts, current[key])
	}
	if !maps.Equal(current, s.crdParts) {
		s.crdParts = current
		clear(s.joined)
	}
	return parts, nil
}

// customPartV2 is what merging a CRD into base adds to it.
func customPartV2(base *spec.Swagger, crd *apiextensionsv1.CustomResourceDefinition) (*partV2, error) {
	merged, err := withCustomV2(base, crd)
	if err != nil {
		return nil, err
	}
	deleteKeys(merged.Paths.Paths, base.Paths.Paths)
	deleteKeys(merged.Parameters, base.Parameters)
	deleteKeys(merged.Definitions, base.Definitions)
	return newPartV2(merged)
}

func deleteKeys[V any](from, keys map[string]V) {
	for key := range keys {
		delete(from, key)
	}
}

func withCustomV2(base *spec.Swagger, crd *apiextensionsv1.CustomResourceDefinition) (*spec.Swagger, error) {
	var documents []*spec.Swagger
	for _, version := range crd.Spec.Versions {
		if !version.Served {
			continue
		}
		document, err := crdbuilder.BuildOpenAPIV2(crd, version.Name, crdbuilder.Options{V2: true, IncludeSelectableFields: true})
		if err != nil {
			return nil, err
		}
		document.Definitions = handler.PruneDefaults(document.Definitions)
		documents = append(documents, document)
	}
	return crdbuilder.MergeSpecs(base, documents...)
}
