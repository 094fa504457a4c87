//! A controller keeps its place in etcd, whatever happens to that.

use posel_tests::{Cluster, Etcd, Launch, Postgres, Rig, eventually};

/// The keys of the members, each with its lease.
fn members(etcd: &Etcd, flags: &[&str]) -> Vec<serde_json::Value> {
    let listing = etcd.ctl(&[flags, &["get", "--prefix", "/posel/", "--write-out", "json"]].concat());
    let listing: serde_json::Value = serde_json::from_str(&listing.stdout).unwrap_or_default();
    listing["kvs"].as_array().cloned().unwrap_or_default()
}

fn revoke_lease(etcd: &Etcd, flags: &[&str]) -> i64 {
    let lease = members(etcd, flags)[0]["lease"].as_i64().unwrap();
    etcd.ctl(&[flags, &["lease", "revoke", &format!("{lease:x}")]].concat()).ok();
    lease
}

#[test]
fn lost_members_leases_and_history_are_recovered_from() {
    let cluster = Cluster::builder().controllers(1).etcd_members(3).start();
    let (etcd, node) = (&cluster.etcd, cluster.node(0));
    let comes_back = |lost: i64| {
        eventually("a new lease", || members(etcd, &[]).first().is_some_and(|member| member["lease"] != lost));
    };
    // One of them is the member that it uses.
    for member in etcd.members() {
        member.kill();
        member.start();
    }
    node.wait_for("in touch with etcd again");
    eventually("its key", || members(etcd, &[]).len() == 1);

    node.pause();
    let lost = revoke_lease(etcd, &[]);
    let revision = etcd.ctl(&["put", "other", "key", "--write-out", "json"]).ok().json()["header"]["revision"].take();
    etcd.ctl(&["compact", &revision.to_string()]).ok();
    node.resume();
    comes_back(lost);

    // Its workers are listed again with it.
    let _machine = cluster.join("edge");
    eventually("the worker's key", || members(etcd, &[]).len() == 2);
    comes_back(revoke_lease(etcd, &[]));
    eventually("both keys", || members(etcd, &[]).len() == 2);
    node.terminate().ok();
    assert_eq!(members(etcd, &[]).len(), 0, "it gave up its lease as it left");
}

#[test]
fn etcd_is_used_with_tls_and_a_login_whose_token_expires() {
    let (rig, database) = (Rig::new(), Postgres::start());
    let certify = |name: &str, extra: &str| {
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
        let words = format!("{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {extra}");
        rig.program("openssl").args(words.split_whitespace()).run().ok();
    };
    let leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
    [("ca", ""), ("etcd", leaf), ("client", leaf)].iter().for_each(|(name, extra)| certify(name, extra));
    let path = |name: &str| rig.work().join(name).display().to_string();
    let (authority, certificate, key) = (path("ca.pem"), path("etcd.pem"), path("etcd.key"));
    let tls = ["--cert-file", &certificate, "--key-file", &key, "--trusted-ca-file", &authority, "--client-cert-auth"];
    let etcd = Etcd::start_with(1, &[&tls[..], &["--bcrypt-cost", "4"]].concat());
    // Only now is its address known. It reads the files at each handshake.
    certify("etcd", &format!("{leaf} -addext subjectAltName=IP:{}", etcd.member(0).address.ip()));
    let url = etcd.endpoints();
    let root = ["--cacert", &authority, "--cert", &certificate, "--key", &key, "--user", "root:root-password"];
    let setup = [
        "user add root:root-password",
        "user add posel:etcd-password",
        "role add posel",
        "role grant-permission posel --prefix readwrite /posel/",
        "user grant-role posel posel",
        "auth enable",
    ];
    for command in setup {
        etcd.ctl(&[&root[..6], &Vec::from_iter(command.split(' '))].concat()).ok();
    }

    rig.env("POSEL_CLUSTER_KEY", Cluster::KEY).env("POSEL_DATABASE", database.url());
    let serve = |flags: &str| rig.command(format!("serve --etcd {url} --etcd-user posel {flags}").split_whitespace());
    let secure = "--etcd-ca ca.pem --etcd-cert client.pem --etcd-key client.key";
    serve(secure).run().exits(2).says("POSEL_ETCD_PASSWORD");
    rig.env("POSEL_ETCD_PASSWORD", "etcd-password").plant("POSEL_ETCD_PASSWORD", "etcd-password");
    serve(secure).env("POSEL_ETCD_PASSWORD", "wrong").run().exits(1).says("authentication failed");
    serve("--etcd-cert client.pem --etcd-key client.key").run().exits(1).says("certificate");
    let server = serve(secure).start();
    server.wait_for("joined the cluster");
    let inherited = rig.command(["exec", "--", "env"]).env("PGPASSWORD", "hunter2").env("OF_CALLER", "1").run().ok();
    assert!(inherited.stdout.contains("OF_CALLER=1"));
    inherited.hides("POSEL_ETCD_PASSWORD").hides("POSEL_DATABASE").hides("PGPASSWORD");

    // Changing a password voids the user's tokens.
    let mut change = rig.program("etcdctl");
    change.args(["--endpoints", &url]).args(root).args(["user", "passwd", "posel", "--interactive=false"]);
    change.run_with("etcd-password\n").ok();
    let lost = revoke_lease(&etcd, &root);
    eventually("a new lease", || members(&etcd, &root).first().is_some_and(|member| member["lease"] != lost));
}

#[test]
fn what_is_wrong_with_the_flags_is_said_before_anything_starts() {
    let rig = Rig::new();
    let database = "--database postgres://posel:hunter2@127.0.0.1:1/posel";
    for (flags, message) in [
        ("--etcd 127.0.0.1:1".to_owned(), "--database"),
        (database.to_owned(), "--etcd"),
        (format!("{database} --etcd ftp://etcd"), "not an address of etcd"),
        (format!("{database} --etcd https://posel:hunter2@127.0.0.1:1"), "takes no login"),
        (format!("{database} --etcd https://127.0.0.1:1 --etcd-ca missing.pem"), "cannot read missing.pem"),
        (format!("{database} --etcd http://127.0.0.1:1 --etcd-ca /dev/null"), "must start with https://"),
    ] {
        rig.posel(format!("serve {flags}").split(' ')).exits(2).says(message).hides("hunter2");
    }
}
