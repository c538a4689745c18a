// Package quantity rejects resource quantities that are too large or too precise to compute with.
//
// apimachinery parses and compares quantities with big numbers, so 1e-999999999 hangs its parser and 1e999999999 hangs
// the first comparison. Text therefore has to be checked before it is decoded.
package quantity

import (
	"fmt"
	"math"

	"k8s.io/apimachinery/pkg/api/resource"
)

// MaxDigits bounds a quantity's digits plus the size of its exponent: 1e999 has 1,000.
const MaxDigits = 1000

// ErrRange rejects a quantity with more than MaxDigits.
var ErrRange = fmt.Errorf("quantity is out of range: written without an exponent, it must have at most %d digits", MaxDigits)

// Parse is resource.ParseQuantity for text that users give.
func Parse(text string) (resource.Quantity, error) {
	if _, found := nextOutOfRange(text, 0); found {
		return resource.Quantity{}, ErrRange
	}
	return resource.ParseQuantity(text)
}

// Check rejects a quantity that has been built without Parse and is out of range.
func Check(q resource.Quantity) error {
	if digits(q) > MaxDigits+1 {
		return ErrRange
	}
	return nil
}

// digits estimates how many digits q has without an exponent, to within one.
func digits(q resource.Quantity) int {
	decimal := q.AsDec()
	return int(math.Abs(float64(decimal.UnscaledBig().BitLen())*math.Log10(2) - float64(decimal.Scale())))
}

// nextOutOfRange finds the next number with more than MaxDigits, starting at from. It returns the offset of a byte in
// that number, such that overwriting the byte makes the number unparsable.
func nextOutOfRange[T string | []byte](data T, from int) (at int, found bool) {
	mantissa := 0
	for i := from; i < len(data); i++ {
		switch c := data[i]; {
		case isDigit(c) || c == '.':
			mantissa++
			if mantissa > MaxDigits {
				return i - MaxDigits/2, true
			}
		case c|0x20 == 'e' && mantissa+exponentAt(data, i+1) > MaxDigits:
			return i, true
		default:
			mantissa = 0
		}
	}
	return 0, false
}

// exponentAt returns the absolute value of the integer at offset i. It stops reading once that exceeds MaxDigits.
func exponentAt[T string | []byte](data T, i int) (size int) {
	if i < len(data) && (data[i] == '+' || data[i] == '-') {
		i++
	}
	for ; i < len(data) && isDigit(data[i]) && size <= MaxDigits; i++ {
		size = size*10 + int(data[i]-'0')
	}
	return size
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
