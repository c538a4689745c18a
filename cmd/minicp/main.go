// Command minicp runs a Kubernetes control plane in one process.
package main

import "github.com/minicp-dev/minicp/cmd/minicp/cli"

func main() { cli.Main() }
