package scenarios

import (
	"testing"

	"github.com/minicp-dev/minicp/internal/mutation"
)

func TestMain(m *testing.M) {
	mutation.Detect(true)
	m.Run()
}
