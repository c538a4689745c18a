// Command conformance is minicp with stand-ins for the images of Kubernetes' conformance suite.
package main

import (
	"github.com/minicp-dev/minicp/cmd/minicp/cli"
	"github.com/minicp-dev/minicp/hack/conformance/standins"
)

func main() { cli.Main(standins.Programs()...) }
