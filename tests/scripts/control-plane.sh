# shellcheck shell=bash
# etcd, the API server, the controller manager and the scheduler, with their credentials.

: "${state:?}" "${node_address:?}" "${api_service_address:?}" "${service_range:?}"

# etcd reads this as a socket file in its working folder, where only the cluster's owner can reach it.
etcd_url=unix://etcd:2379

make_credentials() (
  cd "$state" || exit
  for name in ca server accounts; do openssl ecparam -name prime256v1 -genkey -noout -out $name.key; done
  openssl ec -in accounts.key -pubout -out accounts.pub
  openssl req -new -x509 -sha256 -days 365 -subj '/CN=Laminate tests' -key ca.key -out ca.crt
  openssl req -new -subj /CN=kube-apiserver -key server.key |
    openssl x509 -req -sha256 -days 365 -CA ca.crt -CAkey ca.key -set_serial 1 -out server.crt -extfile \
      <(echo "subjectAltName=DNS:localhost,IP:127.0.0.1,IP:::1,IP:$node_address,IP:$api_service_address")
  openssl rand -hex 24 | tr -d '\n' >token
  echo "$(<token),admin,admin,system:masters" >users.csv
  # Every stage is kept: the first is written before a request is served, so the log is never behind.
  cat >audit-policy.yaml <<YAML
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  - level: None
    userGroups: ["system:serviceaccounts:kube-system"]
  - level: Metadata
    userGroups: ["system:serviceaccounts"]
YAML
)

use_port() {
  echo "$1" >"$state/port"
  cat >"$state/kubeconfig" <<YAML
apiVersion: v1
kind: Config
current-context: tests
contexts:
  - name: tests
    context: {cluster: tests, user: admin}
clusters:
  - name: tests
    cluster: {server: "https://127.0.0.1:$1", certificate-authority: "$state/ca.crt"}
users:
  - name: admin
    user: {token: "$(<"$state/token")"}
YAML
}

start_etcd() {
  # An etcd before 3.4.31 cannot be asked how far a watch has come, so it has to say so unasked.
  local progress=--watch-progress-notify-interval=250ms
  if [[ $(etcd --version) == *'Version: 3.'[45].* ]]; then progress=--experimental-${progress#--}; fi
  start etcd etcd --data-dir "$state/etcd" --unsafe-no-fsync "$progress" --enable-grpc-gateway=false \
    --listen-client-urls $etcd_url --advertise-client-urls $etcd_url \
    --listen-peer-urls unix://etcd:2380 --initial-advertise-peer-urls unix://etcd:2380 \
    --initial-cluster default=unix://etcd:2380
  ready_when etcd test -S "$state/etcd:2379"
}

compact_etcd() (
  cd "$state" || exit
  export ETCDCTL_API=3 ETCDCTL_ENDPOINTS=$etcd_url
  etcdctl compaction --physical "$(etcdctl put compacted yes -w fields | awk '/"Revision"/ { print $3 }')"
)

api_is_serving() { grep -q 'Serving securely' "$state/logs/apiserver"; }

api_has_settled() { api_is_serving || ! running apiserver; }

launch_api() {
  local reach=(--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none)
  # There is no kube-proxy, so the API server calls a webhook at its pod's address, not its Service's.
  if has_node; then reach=(--advertise-address="$node_address" --enable-aggregator-routing); fi
  : >"$state/logs/apiserver"
  # No controller here would lift the taint that TaintNodesByCondition puts on a new node.
  start_inside apiserver kube-apiserver "${reach[@]}" --secure-port="$(<"$state/port")" \
    --etcd-servers=$etcd_url --service-cluster-ip-range="$service_range" \
    --tls-cert-file="$state/server.crt" --tls-private-key-file=server.key \
    --token-auth-file=users.csv --authorization-mode=RBAC \
    --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key \
    --audit-policy-file=audit-policy.yaml --audit-log-path=logs/audit --audit-log-mode=blocking \
    --audit-log-maxsize=100000 --kubelet-preferred-address-types=InternalIP \
    --disable-admission-plugins=TaintNodesByCondition --profiling=false
}

await_api() {
  ready_when apiserver api_is_serving
  ready_when apiserver admin get --raw /readyz
}

# The port lies below those that the kernel hands out, so no client takes it while the server is stopped.
launch_api_on_free_port() {
  for _ in 1 2 3 4 5; do
    use_port $((20000 + RANDOM % 10000))
    launch_api
    sleep 0.3
    eventually api_has_settled
    grep -q 'address already in use' "$state/logs/apiserver" || return 0
  done
}

start_controllers() {
  # Without the node lifecycle controller, a starved machine's pods are never marked lost.
  local controllers=namespace,garbagecollector,serviceaccount,serviceaccount-token,root-ca-cert-publisher
  controllers+=,resourcequota,clusterrole-aggregation,disruption,endpoint,endpointslice
  controllers+=,deployment,replicaset,statefulset,daemonset,job,cronjob
  start_inside controllers kube-controller-manager --kubeconfig="$state/kubeconfig" --controllers=$controllers \
    --leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=1000 \
    --use-service-account-credentials --service-account-private-key-file=accounts.key --root-ca-file=ca.crt
  if has_node; then
    start_inside scheduler kube-scheduler --kubeconfig="$state/kubeconfig" --leader-elect=false --secure-port=0
  fi
  ready_when controllers admin get serviceaccount/default configmap/kube-root-ca.crt
}
