#!/bin/bash
# Does what the entry point of the official PostgreSQL image does with POSTGRES_USER and POSTGRES_PASSWORD_FILE.
set -eu
if [ "$(id -u)" = 0 ]; then
  install -d -o postgres -m 700 "$PGDATA" /var/run/postgresql
  exec setpriv --reuid postgres --regid postgres --clear-groups "$0"
fi
if [ ! -s "$PGDATA/PG_VERSION" ]; then
  initdb --no-sync --encoding UTF8 --username "$POSTGRES_USER" --pwfile "$POSTGRES_PASSWORD_FILE"
  echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
  echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
fi
exec postgres -c listen_addresses='*' -c jit=off
