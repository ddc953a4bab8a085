package main

import "github.com/spf13/cobra"

func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		a.devCommand(), a.brokerCommand(), a.workerCommand(), a.discoveryCommand(), a.gatewayCommand(), a.mcpCommand(), a.bridgeCommand(),
		a.listCommand(), a.describeCommand(), a.workersCommand(), a.callCommand(),
		a.submitCommand(), a.attachCommand(), a.statusCommand(), a.cancelCommand(), a.resubmitCommand(), a.callsCommand(),
		a.authCommand(), a.doctorCommand(), probeCommand(), a.versionCommand(),
		a.flowCommand(), a.recordsCommand(), a.toolsCommand(),
	}
}
