// Package behavior decides what a simulated container does. The pod's annotations override PodBehavior rules, which
// override a program or the container's command. Of this package, only the PodBehavior types are stable API.
package behavior
