package clattering

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// client has a transport of its own, which uses no proxy and leaves no goroutine behind. The broker
// ends every call before the timeout, since it allows a wait of ten minutes at most.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 700 * time.Second}

// fields is the JSON body of a request.
type fields map[string]any

// with returns a copy that has one more field.
func (f fields) with(name string, value any) fields {
	copied := fields{}
	for name, value := range f {
		copied[name] = value
	}
	copied[name] = value
	return copied
}

// withItem returns a copy in which the list of this name has one more item.
func (f fields) withItem(name string, item fields) fields {
	items, _ := f[name].([]fields)
	return f.with(name, append(items[:len(items):len(items)], item))
}

// route returns /api/ followed by the parts, each of them escaped.
func route(parts ...any) string {
	path := "/api"
	for _, part := range parts {
		path += "/" + url.PathEscape(fmt.Sprint(part))
	}
	return path
}

func (b *Broker) get(path string, reply any) {
	b.t.Helper()
	b.check(b.call(http.MethodGet, path, nil, reply))
}

func (b *Broker) post(path string, body fields, reply any) {
	b.t.Helper()
	b.check(b.call(http.MethodPost, path, body, reply))
}

func (b *Broker) check(_ int, err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("clattering: %v", err)
	}
}

// call returns the HTTP status, or 0 if there was no reply. A refusal becomes an error with the
// broker's message.
func (b *Broker) call(method, path string, body fields, reply any) (int, error) {
	var encoded []byte
	if body != nil {
		var err error
		if encoded, err = json.Marshal(body); err != nil {
			return 0, err
		}
	}
	request, err := http.NewRequest(method, b.url+path, bytes.NewReader(encoded))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	if b.login != nil {
		password, _ := b.login.Password()
		request.SetBasicAuth(b.login.Username(), password)
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, fmt.Errorf("cannot reach the broker: %w", err)
	}
	defer response.Body.Close()

	status, decoder := response.StatusCode, json.NewDecoder(response.Body)
	if status != http.StatusOK {
		var refusal struct{ Error string }
		if decoder.Decode(&refusal) != nil || refusal.Error == "" {
			return status, fmt.Errorf("%s answered %s", b.url, response.Status)
		}
		return status, fmt.Errorf("%s", refusal.Error)
	}
	if reply == nil {
		return status, nil
	}
	return status, decoder.Decode(reply)
}
