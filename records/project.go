package records

import "github.com/actionmesh/actionmesh/records/internal/project"

// ToolPaths returns the folders that tool_path names in the agent_actions.yml
// of dir, or of the nearest folder above it. Outside a project there are none.
func ToolPaths(dir string) ([]string, error) {
	p, err := project.Find(dir)
	return p.ToolPaths, err
}
