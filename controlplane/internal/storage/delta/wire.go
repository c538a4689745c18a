package delta

import (
	"bytes"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// openEnvelope returns the encoded type and object of a runtime.Unknown. body is nil if data is something else.
func openEnvelope(data []byte) (kind, body []byte) {
	const kindField, bodyField, emptyFields = 1, 2, "\x1a\x00\x22\x00"
	envelope, isProtobuf := bytes.CutPrefix(data, []byte("k8s\x00"))
	kindRun, rest := cutRun(envelope, kindField)
	if bodyRun, rest := cutRun(rest, bodyField); isProtobuf && bodyRun.items == 1 && string(rest) == emptyFields {
		body, _ = cutItem(bodyRun.data)
	}
	return kindRun.data, body
}

// run is the consecutive occurrences of one field in a message, with their tags.
type run struct {
	data  []byte
	items int
}

// fits reports whether each occurrence is one item of the field's value. Protobuf merges the repeats of a singular field.
func (r run) fits(f *field) bool { return r.items == 1 || r.items > 1 && f.repeated }

const noField = protowire.Number(math.MaxInt32)

// firstField returns noField for an empty message, and a number below 1 for a damaged one.
func firstField(message []byte) protowire.Number {
	if len(message) == 0 {
		return noField
	}
	number, _, _ := protowire.ConsumeTag(message)
	return number
}

// cutRun cuts off the occurrences of a field that a message starts with.
func cutRun(message []byte, wanted protowire.Number) (r run, rest []byte) {
	for rest = message; len(rest) > 0; r.items++ {
		number, _, size := protowire.ConsumeField(rest)
		if size < 0 || number != wanted {
			break
		}
		rest = rest[size:]
	}
	r.data = message[:len(message)-len(rest)]
	return r, rest
}

// cutItem cuts the first embedded message off a run. If that is something else, item is not a valid message.
func cutItem(run []byte) (item, rest []byte) {
	_, kind, tag := protowire.ConsumeTag(run)
	if tag < 0 || kind != protowire.BytesType {
		return []byte{0}, nil
	}
	item, size := protowire.ConsumeBytes(run[tag:])
	return item, run[tag+size:]
}
