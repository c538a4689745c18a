// Package scenarios tests the controllers in whole clusters. Its scripts, in
// testdata, also run against any other cluster; docs/controllers.md says how.
package scenarios
