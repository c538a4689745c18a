//go:build !generated

package main

import "k8s.io/kube-openapi/pkg/common"

var definitions common.GetOpenAPIDefinitions
