//! A drain changes the head of an HTTP/1.1 answer, and nothing else that any client receives.

use crate::{
    harness::{wires::*, *},
    recipe::*,
    recipes::databases::Postgres,
};

fn on_every_route(w: &World, server: &Server) {
    let loopback = loopback();
    for route in loopback.iter().chain(&lossy(w)) {
        server.loses_nothing_in_a_drain(w, route);
    }
    server.loses_no_more_than_without_a_drain(w, &loopback[0]);
}

#[test]
fn answers_streams_uploads_tls_and_websockets() {
    sandboxed(&[], |w| on_every_route(w, &Server::web()));
}

#[test]
fn redis() {
    sandboxed(&[], |w| on_every_route(w, &Server::redis()));
}

#[test]
fn postgresql() {
    sandboxed(&[Root], |w| {
        let postgres = Postgres::create(w).tool("postgres");
        on_every_route(w, &Server::postgresql(w, &postgres));
    });
}

#[test]
fn transactions_that_pause_between_their_statements_commit() {
    sandboxed(&[Root], |w| {
        let postgres = Postgres::create(w);
        let statements =
            "insert into orders values (1);\n\\echo > inserted\n\\! sleep 0.2\n".repeat(10);
        w.write("order.sql", format!("begin;\n{statements}commit;\n"));
        let lost_by = |options: &str| {
            let server = postgres.start();
            postgres.ask("create table if not exists orders (id int)");
            let clients =
                [(); 4].map(|()| w.spawn(&postgres.tool("psql -v ON_ERROR_STOP=1 -f order.sql")));
            clients
                .iter()
                .for_each(|client| wait_for(client, 1, "inserted"));
            w.json(&format!("stop --pid {} -s INT {options}", server.pid()), 0);
            server.finish();
            Loss::among(clients.map(|client| client.finish().status.success()))
        };
        compare(
            "PostgreSQL, a drain",
            lost_by("--drain 30s --require-graceful"),
            lost_by(""),
        );
    });
}

#[test]
fn the_goodbye_of_java_on_tls_is_no_request() {
    sandboxed(&[], |w| {
        w.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem").exits(0);
        w.run("keytool -importcert -noprompt -file cert.pem -keystore trust.p12 -storepass secret")
            .exits(0);
        let server = start(
            w,
            &format!("node {PLAIN}/protocols.js server tls1.3 polite"),
        );
        let trust =
            "-Djavax.net.ssl.trustStore=trust.p12 -Djavax.net.ssl.trustStorePassword=secret";
        start(
            w,
            &format!("{JAVA} {trust} {PROJECT}/tests/services/clients/IdleClient.java"),
        );
        let json = w.json(
            &format!("stop --pid {} --drain 30s --require-graceful", server.pid()),
            0,
        );
        assert_eq!(
            (json.requests(), &json["requests"]["idle"]),
            ((0, 0), &4.into())
        );
    });
}
