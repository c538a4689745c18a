// Package envtest holds controller-runtime as a dependency, so that its own test
// suites can be run on minicp: see the Makefile's envtest target.
package envtest

import (
	// The packages whose suites are run.
	_ "sigs.k8s.io/controller-runtime/pkg/client"
	_ "sigs.k8s.io/controller-runtime/pkg/envtest"
)
