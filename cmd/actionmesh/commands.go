package main

import "github.com/spf13/cobra"

func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		a.server(a.devCommand()), a.server(a.brokerCommand()), a.server(a.workerCommand()), a.server(a.discoveryCommand()),
		a.server(a.gatewayCommand()), a.server(a.bridgeCommand()), a.mcpCommand(),
		a.listCommand(), a.describeCommand(), a.workersCommand(), a.typesCommand(), a.callCommand(),
		a.routeCommand(), a.forgetCommand(),
		a.submitCommand(), a.attachCommand(), a.statusCommand(), a.cancelCommand(), a.resubmitCommand(), a.callsCommand(), a.topCommand(),
		a.signalCommand(), a.scheduleCommand(),
		a.authCommand(), a.doctorCommand(), probeCommand(), a.versionCommand(),
		a.flowCommand(), a.recordsCommand(), a.toolsCommand(),
	}
}
