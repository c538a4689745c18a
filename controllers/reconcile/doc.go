// Package reconcile is what minicp's built-in parts stand on: the cluster's
// clock and idleness, typed caches, the event recorder, and the one runner that
// turns pure plans into writes.
//
// It is exported because the scheduler, the kubelets and the control plane
// share it. It is no part of minicp's stable API.
package reconcile
