# What the Compose file's Posel containers run: start.sh secrets|controller|worker.
set -eu

token=/run/posel/join-token

# certify DIRECTORY NAME OPENSSL-OPTION...
certify() {
  out=$1/$2 subject=/CN=$2
  shift 2
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 36500 \
    -subj "$subject" -keyout "$out.key" -out "$out.pem" "$@"
}

secrets() {
  cd /secrets
  # Neither is ever replaced: the database depends on both.
  [ -s controller/cluster.key ] || openssl rand -hex 32 >controller/cluster.key
  [ -s postgres/postgres.password ] || openssl rand -hex 24 >postgres/postgres.password
  cmp -s postgres/postgres.password controller/postgres.password || cp postgres/postgres.password controller/
  if [ ! -s etcd/etcd-ca.pem ] || ! cmp -s etcd/etcd-ca.pem controller/etcd-ca.pem; then
    certify /tmp etcd-ca
    set -- -CA /tmp/etcd-ca.pem -CAkey /tmp/etcd-ca.key -addext basicConstraints=CA:FALSE
    certify etcd etcd "$@" -addext subjectAltName=DNS:etcd
    certify controller etcd-client "$@"
    rm /tmp/etcd-ca.key
    tee etcd/etcd-ca.pem </tmp/etcd-ca.pem >controller/etcd-ca.pem
  fi
  # The images have users of their own. Who can read a file is decided by who has its volume.
  chmod 644 ./*/*
}

# The token is good for the two names alone. It is made once, since a newer one would let a revoked worker back in.
invite_workers() {
  until posel token create --worker worker1 --worker worker2 >"$token.new" 2>/dev/null; do sleep 0.5; done
  mv "$token.new" "$token"
}

controller() {
  if [ "$(hostname)" = controller1 ] && [ ! -s "$token" ]; then (invite_workers &); fi
  POSEL_CLUSTER_KEY=$(cat /secrets/cluster.key)
  POSEL_DATABASE=postgres://posel:$(cat /secrets/postgres.password)@postgres/posel
  export POSEL_CLUSTER_KEY POSEL_DATABASE
  exec posel serve --listen 0.0.0.0:7443 --advertise "$(hostname):7443" --metrics 0.0.0.0:9464 \
    --etcd https://etcd:2379 --etcd-ca /secrets/etcd-ca.pem \
    --etcd-cert /secrets/etcd-client.pem --etcd-key /secrets/etcd-client.key
}

worker() {
  until [ -s "$token" ]; do sleep 0.2; done
  POSEL_JOIN_TOKEN=$(cat "$token")
  export POSEL_JOIN_TOKEN
  exec posel worker join https://controller1:7443,https://controller2:7443,https://controller3:7443
}

"$1"
