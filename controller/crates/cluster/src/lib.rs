//! What is alive in a cluster, held in etcd under leases.
