package fieldcache

import (
	"bytes"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// variable is the key of a list's only item, such as the address in a pod's podIPs.
type variable struct{ field, value string }

// In the paths of an entry, a variable is written as "k:{\"FIELD\":\"VALUE\"}".
const keyStart, keyMiddle, keyEnd = `"k:{\"`, `\":\"`, `\"}"`

func (v variable) appendKey(out []byte) []byte {
	for _, part := range [...]string{keyStart, v.field, keyMiddle, v.value, keyEnd} {
		out = append(out, part...)
	}
	return out
}

// index returns where the variable's key first is in paths, or -1. It searches for the value, which is the rare part.
func (v variable) index(paths []byte) (start, end int) {
	key := v.appendKey(make([]byte, 0, 96))
	lead := len(key) - len(v.value) - len(keyEnd)
	for from := lead; from < len(paths); {
		at := bytes.Index(paths[from:], key[lead:])
		if at < 0 {
			break
		}
		if start = from + at - lead; bytes.HasPrefix(paths[start:], key) {
			return start, start + len(key)
		}
		from += at + 1
	}
	return -1, -1
}

// appendMasked appends paths with each variable replaced by a zero byte and its number, which no JSON holds.
func (f *fingerprint) appendMasked(out, paths []byte) []byte {
	from := len(out)
	out = append(out, paths...)
	for i, v := range f.variables {
		for at := from; ; {
			start, end := v.index(out[at:])
			if start < 0 {
				break
			}
			out = slices.Replace(out, at+start, at+end, 0, byte(i))
			at += start
		}
	}
	return out
}

// maskedEntry is an entry of a cached result. Only the entries that the write updates have a time.
type maskedEntry struct {
	metav1.ManagedFieldsEntry
	// keeps is the index of an entry before the write that has the same paths, or -1.
	keeps int
	// paths has the masked paths otherwise.
	paths []byte
}

func (f *fingerprint) mask(entries, before []metav1.ManagedFieldsEntry) []maskedEntry {
	masked := make([]maskedEntry, len(entries))
	for i, entry := range entries {
		paths := entry.FieldsV1.GetRawBytes()
		keeps := slices.IndexFunc(before, func(was metav1.ManagedFieldsEntry) bool { return bytes.Equal(was.FieldsV1.GetRawBytes(), paths) })
		entry.FieldsV1 = nil
		if masked[i] = (maskedEntry{ManagedFieldsEntry: entry, keeps: keeps}); keeps < 0 {
			masked[i].paths = f.appendMasked(nil, paths)
		}
	}
	return masked
}

// fill undoes mask with this write's variables. Paths that stay the same are shared with before.
func (f *fingerprint) fill(masked []maskedEntry, before []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	if len(masked) == 0 {
		return nil
	}
	entries := make([]metav1.ManagedFieldsEntry, len(masked))
	for i, m := range masked {
		if entries[i] = m.ManagedFieldsEntry; m.keeps >= 0 {
			entries[i].FieldsV1 = before[m.keeps].FieldsV1
			continue
		}
		paths, rest := f.scratch[:0], m.paths
		for at := bytes.IndexByte(rest, 0); at >= 0; at = bytes.IndexByte(rest, 0) {
			paths, rest = f.variables[rest[at+1]].appendKey(append(paths, rest[:at]...)), rest[at+2:]
		}
		f.scratch, entries[i].FieldsV1 = append(paths, rest...), &metav1.FieldsV1{}
		entries[i].FieldsV1.SetRawBytes(f.scratch)
	}
	return entries
}
