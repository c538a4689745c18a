// Package parity tests that minicp answers as an upstream API server does. It
// replays requests against answers that `make record` took from one.
package parity
