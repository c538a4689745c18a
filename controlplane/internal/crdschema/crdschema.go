// Package crdschema keeps the schemas of CustomResourceDefinitions packed while they are inside the API server.
//
// A schema is nearly all of a CRD, often half a megabyte, and the library copies, converts, compares or encodes
// it some fifty times before the CRD is established. A packed schema is one node that holds the JSON in a
// string, so each of those steps takes a constant time.
//
// The internal version of a CRD is always packed. Conversion to v1 unpacks it, so clients, webhooks and
// etcd see only whole schemas. A process decodes, encodes and validates each distinct schema once.
package crdschema

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// maxBytes bounds the JSON of the remembered schemas. Their decoded forms take about four times as much.
const maxBytes = 24 << 20

type props = apiextensionsv1.JSONSchemaProps

// Table remembers schemas by their content. Its entries never change, so all clusters of a process share one.
type Table struct {
	// marker is the format of a packed schema. No client can know it.
	marker string
	// lent holds the schemas that requests in flight refer to, as string to *schema.
	lent   sync.Map
	loans  atomic.Int64
	scheme func() *runtime.Scheme

	mu sync.Mutex
	// byDigest has each schema under the digest of every encoding that it has come in.
	byDigest map[string]*schema
	byWhole  map[*props]*schema
	// valid has the warnings of each new CRD that has passed validation, by its digest.
	valid map[string][]string
	bytes int
}

type schema struct {
	// json is canonical: two schemas are equal if it is.
	json, digest string
	whole        *props
}

// NewTable returns an empty table.
func NewTable() *Table {
	t := &Table{marker: rand.Text()}
	t.scheme = sync.OnceValue(t.newScheme)
	t.reset()
	return t
}

func (t *Table) reset() {
	t.byDigest, t.byWhole, t.valid, t.bytes = map[string]*schema{}, map[*props]*schema{}, map[string][]string{}, 0
}

// spend makes room for an entry. The lock is held.
func (t *Table) spend(bytes int) {
	const overhead = 512
	if t.bytes+bytes+overhead > maxBytes {
		t.reset()
	}
	t.bytes += bytes + overhead
}

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// remember returns the schema that has an encoding with the digest, and calls decode only if there is none.
func (t *Table) remember(digest string, decode func() (*props, error)) (*schema, error) {
	t.mu.Lock()
	known := t.byDigest[digest]
	t.mu.Unlock()
	if known != nil {
		return known, nil
	}
	given, err := decode()
	if err != nil {
		return nil, err
	}
	// The way through the internal version puts defaults and enums in one form, and makes a copy.
	var internal apiextensions.JSONSchemaProps
	whole := &props{}
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(given, &internal, nil); err != nil {
		return nil, err
	}
	if err := apiextensionsv1.Convert_apiextensions_JSONSchemaProps_To_v1_JSONSchemaProps(&internal, whole, nil); err != nil {
		return nil, err
	}
	text, err := json.Marshal(whole)
	if err != nil {
		return nil, err
	}
	s := &schema{json: string(text), digest: digestOf(text), whole: whole}
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.byDigest[s.digest]; known != nil {
		s, text = known, nil
	}
	t.spend(len(text))
	t.byDigest[digest], t.byDigest[s.digest], t.byWhole[s.whole] = s, s, s
	return s, nil
}

// schemaOf takes a schema that is whole, packed or lent.
func (t *Table) schemaOf(given *props) (*schema, error) {
	switch {
	case given.Format != t.marker:
	case given.Description != "":
		return t.remember(given.Title, func() (*props, error) {
			whole := &props{}
			return whole, utiljson.Unmarshal([]byte(given.Description), whole)
		})
	default:
		if s, found := t.lent.Load(given.Title); found {
			return s.(*schema), nil
		}
		return nil, errors.New("the request has ended")
	}
	t.mu.Lock()
	known := t.byWhole[given]
	t.mu.Unlock()
	if known != nil {
		return known, nil
	}
	// Protobuf is the quickest encoding to recognise it by.
	data, err := given.Marshal()
	if err != nil {
		return nil, err
	}
	return t.remember(digestOf(data), func() (*props, error) { return given, nil })
}

// packed returns a schema that is structural, like the one that it stands for.
func (t *Table) packed(s *schema) *props {
	return &props{Type: "object", Format: t.marker, Title: s.digest, Description: s.json}
}

// rewrite returns a shallow copy of a CRD with each schema in another form.
func (t *Table) rewrite(crd *apiextensionsv1.CustomResourceDefinition, form func(*schema) *props) (*apiextensionsv1.CustomResourceDefinition, error) {
	own := *crd
	own.Spec.Versions = slices.Clone(crd.Spec.Versions)
	for i, version := range own.Spec.Versions {
		if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
			continue
		}
		s, err := t.schemaOf(version.Schema.OpenAPIV3Schema)
		if err != nil {
			return nil, fmt.Errorf("the schema of version %s: %w", version.Name, err)
		}
		own.Spec.Versions[i].Schema = &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: form(s)}
	}
	return &own, nil
}

// Unpack returns a shallow copy of a CRD with whole schemas. They are shared, and must not be changed.
func (t *Table) Unpack(crd *apiextensionsv1.CustomResourceDefinition) (*apiextensionsv1.CustomResourceDefinition, error) {
	return t.rewrite(crd, func(s *schema) *props { return s.whole })
}
