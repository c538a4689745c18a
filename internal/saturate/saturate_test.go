package saturate

import (
	"math"
	"math/big"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

func TestAddAndMulAgreeWithBigNumbers(t *testing.T) {
	nearest := func(n *big.Int) int64 {
		if n.IsInt64() {
			return n.Int64()
		}
		return bound[int64](n.Sign() > 0)
	}
	values := []int64{0, 1, -1, 2, -2, 1 << 31, 1 << 32, -1 << 32, 1 << 62, math.MaxInt64, math.MaxInt64 - 1, math.MinInt64, math.MinInt64 + 1}
	for _, a := range values {
		for _, b := range values {
			if got, want := Add(a, b), nearest(new(big.Int).Add(big.NewInt(a), big.NewInt(b))); got != want {
				t.Errorf("%d + %d = %d, want %d", a, b, got, want)
			}
			if got, want := Mul(a, b), nearest(new(big.Int).Mul(big.NewInt(a), big.NewInt(b))); got != want {
				t.Errorf("%d * %d = %d, want %d", a, b, got, want)
			}
		}
	}
}

func TestConversions(t *testing.T) {
	for text, want := range map[string][2]int64{
		"250m": {1, 250}, "1Gi": {1 << 30, 1000 << 30}, "1e16": {1e16, math.MaxInt64}, "9999999Ei": {math.MaxInt64, math.MaxInt64},
		"1e900": {math.MaxInt64, math.MaxInt64}, "-1e19": {math.MinInt64, math.MinInt64}, "0e900": {0, 0},
	} {
		if q := resource.MustParse(text); Value(q) != want[0] || MilliValue(q) != want[1] {
			t.Errorf("%s is %d and %dm, want %v", text, Value(q), MilliValue(q), want)
		}
	}
	if Seconds(int32(30)) != 30*time.Second || Seconds(int64(9999999999)) != math.MaxInt64 {
		t.Error("Seconds does not saturate")
	}
	if Int32(1<<40) != math.MaxInt32 || Int32(math.Inf(-1)) != math.MinInt32 || Int32(7.9) != 7 {
		t.Error("Int32 does not saturate")
	}
}
