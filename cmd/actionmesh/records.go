package main

import "github.com/spf13/cobra"

func (a *app) recordsCommand() *cobra.Command { return &cobra.Command{Use: "records", Hidden: true} }
