package plan

import (
	"cmp"

	"github.com/actionmesh/actionmesh/records/internal/input"
)

// chunking reads the chunk_config of a step that reads the input. All such steps
// share one copy of the input, so they must agree.
func (l *loader) chunking(d *draft) {
	chunking := input.Chunking{Size: 300, Overlap: 10, Method: "tiktoken", Tokenizer: "cl100k_base"}
	project := mapping{}
	if config := &l.project.Defaults.ChunkConfig; !config.IsZero() {
		project["chunk_config"] = config
	}
	for _, level := range []mapping{project, d.defaults, d.keys} {
		keys := inherited(level, l.mapping(level["chunk_config"], "chunk_config"))
		chunking.Size = scalar(l, keys["chunk_size"], chunking.Size, "a whole number")
		chunking.Overlap = scalar(l, cmp.Or(keys["overlap"], keys["chunk_overlap"]), chunking.Overlap, "a whole number")
		chunking.Method = cmp.Or(l.text(keys["split_method"]), chunking.Method)
		chunking.Tokenizer = cmp.Or(l.text(keys["tokenizer_model"]), chunking.Tokenizer)
	}
	l.refuseUnknown(l.mapping(d.keys["chunk_config"], "chunk_config"), "chunk_size", "overlap", "chunk_overlap", "split_method", "tokenizer_model")
	if l.chunkedBy != "" && chunking != l.Chunking {
		l.failf(d.node, "%s and %s both read the input, and so need the same chunk_config; put it under defaults", l.chunkedBy, d.Name)
	}
	l.Chunking, l.chunkedBy = chunking, d.Name
}
