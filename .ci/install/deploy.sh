# The programs that check the chart, the Compose file and the dashboard.
if [ ! -x "$TOOLS/deploy/bin/prometheus" ]; then
  micromamba create -y -p "$TOOLS/deploy" -c conda-forge kubernetes-helm docker-compose kubernetes-server etcd prometheus
fi
export PATH="$PATH:$TOOLS/deploy/bin"
