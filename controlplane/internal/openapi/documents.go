package openapi

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/emicklei/go-restful/v3"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/builder"
	"k8s.io/kube-openapi/pkg/builder3"
	"k8s.io/kube-openapi/pkg/common/restfuladapter"
	"k8s.io/kube-openapi/pkg/handler"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

func info(version string) *spec.Info {
	return &spec.Info{InfoProps: spec.InfoProps{Title: "Kubernetes", Version: version}}
}

// documentV3 is the JSON of one built-in group version, or of another root path such as /version.
func (s *Service) documentV3(service *restful.WebService) ([]byte, error) {
	return once(&s.Models.documents, s.Variant+service.RootPath(), func() ([]byte, error) {
		service, err := s.Routes(service)
		if err != nil {
			return nil, err
		}
		config, err := s.Models.Config(modelsOf(service)...)
		if err != nil {
			return nil, err
		}
		config.Info = info(s.Version)
		document, err := builder3.BuildOpenAPISpecFromRoutes(restfuladapter.AdaptWebServices([]*restful.WebService{service}), config)
		if err != nil {
			return nil, err
		}
		return json.Marshal(document)
	})
}

// modelsOf names the types that a service's routes read and write.
func modelsOf(service *restful.WebService) []string {
	names := map[string]bool{}
	add := func(sample any) {
		if _, text := sample.(string); sample != nil && !text {
			names[util.GetCanonicalTypeName(sample)] = true
		}
	}
	for _, route := range service.Routes() {
		add(route.ReadSample)
		add(route.WriteSample)
		for _, response := range route.ResponseErrors {
			add(response.Model)
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(names)), func(name string) bool { return !strings.Contains(name, ".") })
}

// documentV2 covers all built-in services.
func (s *Service) documentV2() (*spec.Swagger, error) {
	var (
		services []*restful.WebService
		names    []string
	)
	for _, listed := range s.Services {
		service, err := s.Routes(listed)
		if err != nil {
			return nil, err
		}
		services, names = append(services, service), append(names, modelsOf(service)...)
	}
	known, err := definitions(refsV2, names...)
	if err != nil {
		return nil, err
	}
	config := genericapiserver.DefaultOpenAPIConfig(constant(known), s.Models.namer())
	config.Info = info(s.Version)
	document, err := builder.BuildOpenAPISpecFromRoutes(restfuladapter.AdaptWebServices(services), config)
	if err != nil {
		return nil, err
	}
	document.Definitions = handler.PruneDefaults(document.Definitions)
	return document, nil
}
