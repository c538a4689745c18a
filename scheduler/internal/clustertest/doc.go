// Package clustertest holds the scheduler's tests that need a cluster.
package clustertest
