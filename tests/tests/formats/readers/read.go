// Reads texts as Go apps do. `run` describes the input and the output.
package main

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"gopkg.in/ini.v1"
	"gopkg.in/yaml.v3"
)

var readers = map[string]func([]byte) (any, error){
	"go-yaml":        readYAML,
	"go-json":        readJSON[any],
	"go-json-struct": readJSON[config],
	"go-ini":         readINI,
}

// Unlike the keys of a map, the fields of a struct match in any case.
type config struct {
	TLS struct {
		Verify any `json:"verify"`
	} `json:"tls"`
}

func readJSON[T any](text []byte) (any, error) {
	var meaning T
	err := json.Unmarshal(text, &meaning)
	return meaning, err
}

func readYAML(text []byte) (any, error) {
	documents := []any{}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document any
		if err := decoder.Decode(&document); err == io.EOF {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, withStringKeys(document))
	}
}

func withStringKeys(value any) any {
	switch value := value.(type) {
	case map[any]any:
		converted := map[string]any{}
		for key, item := range value {
			converted[fmt.Sprint(key)] = withStringKeys(item)
		}
		return converted
	case map[string]any:
		for key, item := range value {
			value[key] = withStringKeys(item)
		}
	case []any:
		for index, item := range value {
			value[index] = withStringKeys(item)
		}
	}
	return value
}

func readINI(text []byte) (any, error) {
	file, err := ini.Load(text)
	if err != nil {
		return nil, err
	}
	sections := map[string]any{}
	for _, section := range file.Sections() {
		sections[section.Name()] = section.KeysHash()
	}
	return sections, nil
}

func read(text []byte) (line []byte) {
	// A reader that panics has rejected the text.
	defer func() {
		if recover() != nil || line == nil {
			line = []byte("null")
		}
	}()
	if meaning, err := readers[os.Args[1]](text); err == nil {
		line, _ = json.Marshal(meaning)
	}
	return line
}

func main() {
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 1<<26)
	for lines.Scan() {
		text, _ := base64.StdEncoding.DecodeString(lines.Text())
		fmt.Printf("%s\n", read(text))
	}
}
