package ui

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/minicp-dev/minicp/internal/podsummary"
)

var update = flag.Bool("update", false, "write web/src/types.ts")

// declarations has a TypeScript interface for each Go struct.
type declarations map[string]string

// typeOf returns the TypeScript type of a Go type's JSON.
func (d declarations) typeOf(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Pointer:
		return d.typeOf(t.Elem())
	case t == reflect.TypeFor[podsummary.Health]():
		return "Health"
	case t.Kind() == reflect.String || t.Implements(reflect.TypeFor[json.Marshaler]()):
		return "string"
	case t.Kind() == reflect.Bool:
		return "boolean"
	case t.Kind() == reflect.Slice:
		return d.typeOf(t.Elem()) + "[]"
	case t.Kind() == reflect.Map:
		return "Partial<Record<string, " + d.typeOf(t.Elem()) + ">>"
	case t.Kind() != reflect.Struct:
		return "number"
	}
	name := t.Name()
	if t.PkgPath() != reflect.TypeFor[Status]().PkgPath() {
		from := path.Base(t.PkgPath())
		name = strings.ToUpper(from[:1]) + from[1:] + name
	}
	if _, declared := d[name]; !declared {
		d[name] = ""
		d[name] = "export interface " + name + " {\n" + d.fields(t) + "}\n"
	}
	return name
}

func (d declarations) fields(t reflect.Type) (text string) {
	for field := range t.Fields() {
		switch name, options, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case !field.IsExported() || name == "-" || name == "metadata":
		case field.Anonymous && name == "":
			text += d.fields(field.Type)
		case strings.Contains(options, "omit"):
			text += "  " + name + "?: " + d.typeOf(field.Type) + ";\n"
		default:
			text += "  " + name + ": " + d.typeOf(field.Type) + ";\n"
		}
	}
	return text
}

func TestThePageHasTheServersTypes(t *testing.T) {
	d := declarations{}
	for _, root := range []reflect.Type{
		reflect.TypeFor[Status](), reflect.TypeFor[NodeMap](), reflect.TypeFor[Details](), reflect.TypeFor[Log](), reflect.TypeFor[SavedHistory](),
		reflect.TypeFor[Problems](), reflect.TypeFor[Placement](), reflect.TypeFor[WhatIf](),
	} {
		d.typeOf(root)
	}
	want := "// Generated from the server's Go types by `make page`.\n\n" +
		fmt.Sprintf("export type Health = %q | %q | %q | %q | %q | %q | %q;\n",
			podsummary.Waiting, podsummary.Unready, podsummary.Ready, podsummary.Failed, podsummary.Done, podsummary.Ending, podsummary.Gone)
	for _, name := range slices.Sorted(maps.Keys(d)) {
		want += "\n" + d[name]
	}
	const file = "web/src/types.ts"
	if *update {
		if err := os.WriteFile(file, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(file); err != nil || strings.ReplaceAll(string(got), "\r", "") != want {
		t.Errorf("%s is out of date (%v): run make page", file, err)
	}
}
