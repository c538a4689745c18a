//go:build generated

package main

var definitions = GetOpenAPIDefinitions
