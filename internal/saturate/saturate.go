// Package saturate is saturating arithmetic for numbers that come from users. A result that would overflow becomes the
// largest or smallest value of its type.
package saturate

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Add returns a + b.
func Add[T ~int64](a, b T) T {
	sum := a + b
	if (sum > a) == (b > 0) {
		return sum
	}
	return bound[T](b > 0)
}

// Mul returns a * b.
func Mul[T ~int64](a, b T) T {
	if a == 0 || b == 0 {
		return 0
	}
	product, positive := a*b, (a < 0) == (b < 0)
	if product/b == a && (product > 0) == positive {
		return product
	}
	return bound[T](positive)
}

func bound[T ~int64](positive bool) T {
	if positive {
		return math.MaxInt64
	}
	return math.MinInt64
}

// Int32 converts n, clamping it to the range of int32.
func Int32[T ~int | ~int64 | ~float64](n T) int32 {
	return int32(min(max(n, math.MinInt32), math.MaxInt32))
}

// Seconds converts a count of seconds. The longest duration is about 292 years.
func Seconds[T ~int32 | ~int64](n T) time.Duration { return Mul(time.Duration(n), time.Second) }

// Value is Quantity.Value.
func Value(q resource.Quantity) int64 { return scaled(q, 0, 1) }

// MilliValue is Quantity.MilliValue.
func MilliValue(q resource.Quantity) int64 { return scaled(q, resource.Milli, 1000) }

func scaled(q resource.Quantity, scale resource.Scale, factor float64) int64 {
	// The margin below 2^63 is far larger than the error of the estimate.
	const limit = 1<<63 - 1<<13
	if estimate := q.AsApproximateFloat64() * factor; math.Abs(estimate) > limit {
		return bound[int64](estimate > 0)
	}
	return q.ScaledValue(scale)
}
