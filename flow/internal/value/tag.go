package value

import (
	"mime"
	"strings"
)

// Tagged returns v as a record of a type that only its receiver knows, such as
// a11.sdk.Interaction. The tag travels in the media type.
func Tagged(v Value, tag string) (Value, error) {
	if !is[*Record](v) {
		return nil, Invalidf("the type %s is made from a record, not from %s", tag, Kind(v))
	}
	record := &Record{Tag: tag}
	record.Merge(v)
	return record, nil
}

// withTag returns the media type for v.
func withTag(mediaType string, v Value) string {
	if record, ok := v.(*Record); ok && record.Tag != "" && !strings.Contains(mediaType, ";") {
		return mediaType + ";type=" + record.Tag
	}
	return mediaType
}

// keepTag gives a record that has just been decoded the tag of its media type.
func keepTag(v Value, mediaType string) Value {
	if record, ok := v.(*Record); ok && strings.Contains(mediaType, ";") {
		if _, parameters, _ := mime.ParseMediaType(mediaType); strings.Contains(parameters["type"], ".") {
			record.Tag = parameters["type"]
		}
	}
	return v
}

// withChunkRecords returns v with no tags, and with each chunk as the record that A11's
// types expect. Elsewhere a chunk travels as its payload alone.
func withChunkRecords(v Value) Value {
	switch v := v.(type) {
	case *Chunk:
		return new(Record).Set("data", Bytes(v.Data)).Set("metadata", new(Record).Set("mimetype", v.Type))
	case *List:
		items := make([]Value, len(v.Items))
		for i, item := range v.Items {
			items[i] = withChunkRecords(item)
		}
		return NewList(items...)
	case *Record:
		record := new(Record)
		for key, field := range v.All() {
			record.Set(key, withChunkRecords(field))
		}
		return record
	}
	return v
}
