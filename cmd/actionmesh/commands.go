package main

import (
	"strings"

	"github.com/spf13/cobra"
)

// addCommands gives root its commands, grouped by job.
func (a *app) addCommands(root *cobra.Command) {
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Start", a.initCommand(), a.server(a.devCommand()))
	group("Call actions", a.listCommand(), a.describeCommand(), a.callCommand(), a.typesCommand(), a.mcpCommand())
	group("Run durable calls", a.submitCommand(), a.attachCommand(), a.signalCommand(), a.resubmitCommand(), a.scheduleCommand())
	group("Work with files", a.toolsCommand(), a.flowCommand(), a.recordsCommand())
	group("Run the parts of a mesh", a.server(a.brokerCommand()), a.server(a.workerCommand()), a.server(a.discoveryCommand()),
		a.server(a.gatewayCommand()), a.server(a.bridgeCommand()))
	group("Operate", a.topCommand(), a.callsCommand(), a.statusCommand(), a.cancelCommand(), a.workersCommand(),
		a.routeCommand(), a.forgetCommand(), a.authCommand(), a.doctorCommand(), probeCommand())
	root.AddCommand(a.versionCommand())
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), inheritedFlags, inheritedFlagsHint, 1))
}

// commandGroup returns a command that only holds others.
func commandGroup(name, summary string, members ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use: name, Short: summary, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	group.AddCommand(members...)
	return group
}

// The flags for the connection would bury a command's own, so only the root lists them.
const (
	inheritedFlags     = "Global Flags:\n{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}"
	inheritedFlagsHint = `Give the broker with -s URL or $NATS_URL. "actionmesh --help" lists the other flags that all commands take.`
)
