package lazy

import (
	"context"
	"errors"
	"testing"
)

func TestTheFirstSuccessIsKept(t *testing.T) {
	var v Value[int]
	if _, err := v.Get(func() (int, error) { return 1, context.Canceled }); !errors.Is(err, context.Canceled) {
		t.Errorf("the first call gives %v", err)
	}
	for _, computed := range []int{0, 2} {
		if got, err := v.Get(func() (int, error) { return computed, nil }); got != 0 || err != nil {
			t.Errorf("got %d and %v, want 0", got, err)
		}
	}
}
