package main

import "github.com/spf13/cobra"

func (a *app) flowCommand() *cobra.Command { return &cobra.Command{Use: "flow", Hidden: true} }
