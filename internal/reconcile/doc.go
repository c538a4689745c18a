// Package reconcile runs controllers: a work queue of keys, a pure function from
// a key to a Plan, and the writes and retries that carry the plan out.
package reconcile
