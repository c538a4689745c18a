// Package behavior says what a hollow container does. Its command counts least,
// then the PodBehavior rules, and its pod's annotations most. It is no part of
// minicp's stable Go API.
package behavior
