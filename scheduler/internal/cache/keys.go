package cache

import (
	"encoding/binary"
	"slices"
)

// Each field of a key is prefixed with its length, so that different values never give the same key.

// AppendString adds a string to a key.
func AppendString(key []byte, s string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(s))), s...)
}

// AppendLabels adds a map to a key.
func AppendLabels(key []byte, labels map[string]string) []byte {
	names := make([]string, 0, 16)
	for name := range labels {
		names = append(names, name)
	}
	slices.Sort(names)
	key = binary.AppendUvarint(key, uint64(len(names)))
	for _, name := range names {
		key = AppendString(AppendString(key, name), labels[name])
	}
	return key
}

// Message is any API type. Its generated encoding is deterministic.
type Message interface {
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
}

// AppendMessage adds an API value to a key.
func AppendMessage(key []byte, message Message) []byte {
	size := message.Size()
	key = binary.AppendUvarint(key, uint64(size))
	if size == 0 {
		return key // which includes a nil pointer
	}
	key = append(key, make([]byte, size)...)
	// Encoding into a buffer of the right size cannot fail.
	_, _ = message.MarshalToSizedBuffer(key[len(key)-size:])
	return key
}
