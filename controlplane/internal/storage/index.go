package storage

import (
	"bytes"
	"iter"
	"strings"

	"github.com/google/btree"
	"go.etcd.io/etcd/api/v3/mvccpb"
)

// indexDegree keeps the nodes that a write has to copy after a snapshot small.
const indexDegree = 8

// index orders a resource's objects. It is copy-on-write: a clone takes constant time, and later changes do not reach it.
type index struct {
	byKey *btree.BTreeG[version]
	// byField orders by the indexed field, and then by key. It is nil for a resource that has no such field.
	byField *btree.BTreeG[version]
}

func newIndex(hasField bool) index {
	x := index{byKey: btree.NewG(indexDegree, keyLess)}
	if hasField {
		x.byField = btree.NewG(indexDegree, fieldLess)
	}
	return x
}

func keyLess(a, b version) bool { return bytes.Compare(a.stored.Key, b.stored.Key) < 0 }

func fieldLess(a, b version) bool {
	if order := strings.Compare(a.field, b.field); order != 0 {
		return order < 0
	}
	return keyLess(a, b)
}

func (x index) clone() index {
	x.byKey = x.byKey.Clone()
	if x.byField != nil {
		x.byField = x.byField.Clone()
	}
	return x
}

// replace puts one version of an object in the place of another. Either may be absent.
func (x index) replace(old, current version) {
	if current.stored != nil {
		x.byKey.ReplaceOrInsert(current)
	} else if old.stored != nil {
		x.byKey.Delete(old)
	}
	if x.byField == nil {
		return
	}
	if old.stored != nil && (current.stored == nil || current.field != old.field) {
		x.byField.Delete(old)
	}
	if current.stored != nil {
		x.byField.ReplaceOrInsert(current)
	}
}

// ascend yields the objects in a scope in key order, starting at the key from.
func (x index) ascend(s scope, from []byte) iter.Seq[version] {
	tree := x.byKey
	if s.byField {
		tree = x.byField
	}
	return func(yield func(version) bool) {
		tree.AscendGreaterOrEqual(version{stored: &mvccpb.KeyValue{Key: from}, field: s.field}, func(v version) bool {
			return s.covers(v) && yield(v)
		})
	}
}

// scope is the part of a selection that the index can answer, without decoding an object.
type scope struct {
	key       []byte
	recursive bool
	// byField tells that the indexed field must have the value in field.
	byField bool
	field   string
}

func (s scope) covers(v version) bool {
	return v.stored != nil && (!s.byField || v.field == s.field) &&
		bytes.HasPrefix(v.stored.Key, s.key) && (s.recursive || len(v.stored.Key) == len(s.key))
}
