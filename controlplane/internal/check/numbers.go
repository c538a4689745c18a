package check

import (
	"strconv"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
)

type integer interface{ ~int | ~int32 | ~int64 }

// NonNegative checks a count.
func NonNegative[N integer](f *Field, n N) {
	if n < 0 {
		f.Invalid(int64(n), apivalidation.IsNegativeErrorMsg)
	}
}

// NilOrNonNegative checks an optional count.
func NilOrNonNegative[N integer](f *Field, n *N) {
	if n != nil {
		NonNegative(f, *n)
	}
}

// Positive checks that a number is above zero.
func Positive[N integer](f *Field, n N) {
	if n <= 0 {
		f.Invalid(int64(n), "must be greater than 0")
	}
}

// NilOrPositive is Positive for an optional field.
func NilOrPositive[N integer](f *Field, n *N) {
	if n != nil {
		Positive(f, *n)
	}
}

// Between checks a number against inclusive bounds.
func Between[N integer](f *Field, n, low, high N) {
	if n < low || n > high {
		f.Invalid(int64(n), validation.InclusiveRangeError(int(low), int(high)))
	}
}

// NilOrBetween is Between for an optional field.
func NilOrBetween[N integer](f *Field, n *N, low, high N) {
	if n != nil {
		Between(f, *n, low, high)
	}
}

// CountOrPercent checks a value such as 3 or "25%", and returns its number.
func (f *Field) CountOrPercent(value *intstr.IntOrString) int {
	if value == nil {
		return 0
	}
	if value.Type == intstr.Int {
		NonNegative(f, value.IntVal)
		return int(value.IntVal)
	}
	if !f.Is(value.StrVal, validation.IsValidPercent) {
		return value.IntValue()
	}
	percent, _ := strconv.Atoi(strings.TrimSuffix(value.StrVal, "%"))
	return percent
}

// CountOrPercentUpTo100 is CountOrPercent, with at most 100%.
func (f *Field) CountOrPercentUpTo100(value *intstr.IntOrString) int {
	n := f.CountOrPercent(value)
	if n > 100 && strings.HasSuffix(value.StrVal, "%") {
		f.Invalid(value, "must not be greater than 100%")
	}
	return n
}
