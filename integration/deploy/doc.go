// Package deploy tests what operators are given: the broker configurations, the
// Compose file, the chart and its monitoring. With no container engine, it runs
// their command lines and files as processes on loopback.
package deploy
