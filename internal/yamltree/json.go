package yamltree

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"
)

// A scalar whose spelling JSON lacks, such as 007 or True, is written as a map with this key, which Parse refuses.
const spellingKey = ""

// MarshalJSON keeps order and spelling, but not positions.
func (n *Node) MarshalJSON() ([]byte, error) { return n.appendJSON(nil), nil }

func (n *Node) appendJSON(out []byte) []byte {
	switch n.Kind {
	case List:
		out = append(out, '[')
		for i, item := range n.Items {
			if i > 0 {
				out = append(out, ',')
			}
			out = item.appendJSON(out)
		}
		return append(out, ']')
	case Map:
		out = append(out, '{')
		for i, key := range n.keys {
			if i > 0 {
				out = append(out, ',')
			}
			out = n.fields[key].appendJSON(append(AppendQuoted(out, key), ':'))
		}
		return append(out, '}')
	}
	if _, isText := n.Value.(string); isText {
		return AppendQuoted(out, n.Text)
	}
	if json.Valid([]byte(n.Text)) {
		return append(out, n.Text...)
	}
	return Nest([]string{spellingKey}, String(n.Text, n.Pos)).appendJSON(out)
}

// AppendQuoted appends text as a JSON string.
func AppendQuoted(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // It only tells that it replaced invalid UTF-8.
	return out
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (n *Node) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	read, err := readJSON(decoder)
	if err == nil {
		*n = *read
	}
	return err
}

func readJSON(decoder *json.Decoder) (*Node, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case nil:
		return Plain("null", Pos{}), nil
	case string:
		return String(token, Pos{}), nil
	case json.Delim:
		return readJSONGroup(decoder, token)
	}
	return Plain(fmt.Sprint(token), Pos{}), nil
}

func readJSONGroup(decoder *json.Decoder, open json.Delim) (*Node, error) {
	n := &Node{Kind: List}
	for decoder.More() {
		item, err := readJSON(decoder)
		if err != nil {
			return nil, err
		}
		n.Items = append(n.Items, item)
	}
	if _, err := decoder.Token(); err != nil || open == '[' {
		return n, err
	}
	fields := NewMap(Pos{})
	for i := 0; i+1 < len(n.Items); i += 2 {
		fields.Set(n.Items[i].Text, n.Items[i+1])
	}
	switch spelled := fields.Get(spellingKey); {
	case spelled == nil:
		return fields, nil
	case spelled.Text == "":
		return &Node{}, nil
	default:
		return Plain(spelled.Text, Pos{}), nil
	}
}
