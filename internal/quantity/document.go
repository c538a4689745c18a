package quantity

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// MayBeOutOfRange reports whether encoded data contains a number that would be out of range as a quantity. It is a fast
// pre-check with false positives, since the number may be part of a UID or a label.
func MayBeOutOfRange(data []byte) bool {
	_, found := nextOutOfRange(data, 0)
	return found
}

// CheckJSON rejects a document that would put an out-of-range quantity into a value of
// type into. The document may be partial, as a merge patch is. Whether it is otherwise
// valid is left to the real decoder.
func CheckJSON(data []byte, into reflect.Type) error {
	if !MayBeOutOfRange(data) && !bytes.Contains(data, []byte(`\u00`)) {
		return nil
	}
	return checkValue(data, into, nil)
}

// CheckJSONPatch is CheckJSON for the values that a JSON patch adds.
func CheckJSONPatch(patch []byte, into reflect.Type) error {
	var operations []struct {
		Path  string          `json:"path"`
		Value json.RawMessage `json:"value"`
	}
	_ = json.Unmarshal(patch, &operations)
	for _, operation := range operations {
		target := into
		for step := range strings.SplitSeq(strings.TrimPrefix(operation.Path, "/"), "/") {
			if step != "" {
				target = child(target, step)
			}
		}
		if err := CheckJSON(operation.Value, target); err != nil {
			return fmt.Errorf("%s: %w", operation.Path, err)
		}
	}
	return nil
}

func checkValue(data []byte, into reflect.Type, path *field.Path) error {
	into = pointee(into)
	switch {
	case into == nil || !CanHold(into):
	case into == quantityType:
		text := string(data)
		_ = json.Unmarshal(data, &text) // A bare number stays as it was written.
		if _, found := nextOutOfRange(text, 0); found && path == nil {
			return ErrRange
		} else if found {
			return fmt.Errorf("%s: %w", path, ErrRange)
		}
	default:
		// Walk the tokens instead of decoding to a map, because the real decoder parses every value of a repeated key.
		decoder := json.NewDecoder(bytes.NewReader(data))
		open, _ := decoder.Token()
		for i := 0; decoder.More(); i++ {
			name, at := strconv.Itoa(i), path.Index(i)
			if open == json.Delim('{') {
				key, _ := decoder.Token()
				name, _ = key.(string)
				at = path.Child(name)
			}
			var value json.RawMessage
			if decoder.Decode(&value) != nil {
				break
			}
			if err := checkValue(value, child(into, name), at); err != nil {
				return err
			}
		}
	}
	return nil
}

// CheckProtobuf is CheckJSON for protobuf. It corrupts each out-of-range number in a copy of data, and decodes the
// copy. If that fails on a quantity, one of the numbers was a quantity.
//
// For example, "1e999999" becomes "1x999999". In a label that still decodes, but as a CPU request it does not.
func CheckProtobuf(data []byte, decode func([]byte) error) error {
	at, found := nextOutOfRange(data, 0)
	if !found {
		return nil
	}
	corrupted := slices.Clone(data)
	for ; found; at, found = nextOutOfRange(corrupted, at+1) {
		corrupted[at] = 'x'
	}
	if errors.Is(decode(corrupted), resource.ErrFormatWrong) {
		return ErrRange
	}
	return nil
}
