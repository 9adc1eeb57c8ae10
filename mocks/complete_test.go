package mocks_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryPublicInterfaceHasAMock(t *testing.T) {
	mocked := declaredTypes(t, ".")
	require.Contains(t, mocked, "MockSender")
	for _, dir := range []string{"..", "../producer", "../consumer", "../admin", "../remoting", "../devserver", "../rmqtest"} {
		for name, definition := range declaredTypes(t, dir) {
			if ast.IsExported(name) && canBeImplemented(definition) {
				require.NotNil(t, mocked["Mock"+name], "add a go:generate line for %s in %s", name, dir)
			}
		}
	}
}

// canBeImplemented leaves out the option types, which are sealed by an unexported method or embed one that is.
func canBeImplemented(definition ast.Expr) bool {
	iface, ok := definition.(*ast.InterfaceType)
	return ok && slices.ContainsFunc(iface.Methods.List, func(method *ast.Field) bool {
		return len(method.Names) > 0 && method.Names[0].IsExported()
	})
}

func declaredTypes(t *testing.T, dir string) map[string]ast.Expr {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	require.NoError(t, err)
	types := make(map[string]ast.Expr)
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok {
				types[spec.Name.Name] = spec.Type
			}
		}
	}
	return types
}
