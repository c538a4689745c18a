// Package reconcile runs controllers. A Runner takes keys from a work queue, calls a pure function that turns each key
// into a Plan, executes the plan's writes, and retries failures with backoff.
package reconcile
