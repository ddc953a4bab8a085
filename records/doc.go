// Package records runs workflows of tools, models and human reviews over files of
// records, on any executor, and keeps each record's identity and lineage.
//
// [Load] reads a workflow in the YAML of agent-actions, and [Workflow.Run] runs
// it into a folder, where a later run finds what is already done. A step can
// name any action; [Tool] and [FileTool] write one in Go.
package records
