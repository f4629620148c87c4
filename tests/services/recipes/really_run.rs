//! Servers that a plain TERM on a TCP port does not fit: Tomcat, uWSGI, a Unix socket, WebSockets.

use crate::{
    harness::*,
    recipe::*,
    recipes::{nginx, python::python_path},
};
use std::{fs, net::TcpStream};

/// Shell code that puts the Python fixtures and the programs from PyPI within reach.
pub fn python_setup() -> String {
    let variables = python_path().replacen("env", "export", 1);
    format!("{variables} PATH={PROJECT}/target/tools/services/bin:$PATH LOG=shop.log")
}

fn send_slow_requests(count: usize) -> Vec<TcpStream> {
    (0..count)
        .map(|_| http::send(8080, "/work?ms=4000", "").unwrap())
        .collect()
}

fn loss(requests: Vec<TcpStream>) -> Loss {
    Loss::among(requests.into_iter().map(http::is_done))
}

fn wait_for_count(w: &World, file: &str, text: &str, count: usize) {
    until(text, || {
        (w.read(file).matches(text).count() >= count).then_some(())
    });
}

/// The control is `shutdown.sh` alone.
#[test]
fn tomcat() {
    sandboxed(&[Root], |w| {
        w.write("conf/server.xml", r#"<Server port="8005" shutdown="SHUTDOWN"><Service name="Catalina"><Connector port="8080"/>
            <Engine name="Catalina" defaultHost="localhost"><Host name="localhost" appBase="webapps"/></Engine></Service></Server>"#);
        w.write("webapps/ROOT/WEB-INF/web.xml", "<web-app><servlet><servlet-name>work</servlet-name><servlet-class>Work</servlet-class></servlet>
            <servlet-mapping><servlet-name>work</servlet-name><url-pattern>/work</url-pattern></servlet-mapping></web-app>");
        let compile = format!(
            "javac -Xlint:all -Werror -cp /usr/share/tomcat10/lib/servlet-api.jar -d webapps/ROOT/WEB-INF/classes {PLAIN}/Work.java"
        );
        w.sh(&format!("mkdir logs temp && {compile}")).exits(0);
        let setup = "export CATALINA_HOME=/usr/share/tomcat10 CATALINA_BASE=$PWD CATALINA_OPTS=-XX:TieredStopAtLevel=1";
        let busy_tomcat = || {
            w.sh(&format!("{setup}; rm -f logs/*; gracestop restart --port 8080 --min-uptime 0 --log shop.log -- $CATALINA_HOME/bin/startup.sh")).exits(0);
            let requests =
                Vec::from_iter((0..8).map(|_| http::send(8080, "/work?ms=8000", "").unwrap()));
            wait_for_count(w, "logs/catalina.out", "> started", 8);
            (running("java")[0], requests)
        };

        let (pid, requests) = busy_tomcat();
        let json = Recipe::titled("Tomcat").stop(w, Way::Recipe, pid, setup);
        assert_eq!(asked(&json), [0; 0]);
        let ours = loss(requests);

        let (_, requests) = busy_tomcat();
        w.sh(&format!("{setup}; $CATALINA_HOME/bin/shutdown.sh"))
            .exits(0);
        compare("Tomcat", ours, loss(requests));
    });
}

/// The control is INT alone.
#[test]
fn uwsgi() {
    sandboxed(&[Root], |w| {
        let busy_uwsgi = || {
            let options = "--plugin python3 --master --processes 4 --http-socket 127.0.0.1:8080 --pidfile shop.pid --module wsgi:app";
            let master = start(w, &format!("{}uwsgi {options}", python_path()));
            let requests = send_slow_requests(4);
            wait_for(&master, 4, "started");
            (master.pid(), requests)
        };
        let (pid, requests) = busy_uwsgi();
        Recipe::titled("uWSGI").stop(w, Way::Recipe, pid, "PIDFILE=shop.pid");
        let ours = loss(requests);

        let (_, requests) = busy_uwsgi();
        assert!(
            w.json("stop --pidfile shop.pid -s INT", 0)
                .concerns()
                .contains(&"requests_cut")
        );
        compare("uWSGI", ours, loss(requests));

        busy_uwsgi();
        w.json("stop --pidfile shop.pid -t 3s --no-kill", 5);
    });
}

/// Two workers have two requests, and two more are queued. The control has no drain.
#[test]
fn gunicorn_on_a_unix_socket() {
    sandboxed(&[Root], |w| {
        let socket = w.path("shop.sock").display().to_string();
        nginx::install(
            w,
            "",
            &format!(
                "server {{ listen 127.0.0.1:8080; location / {{ proxy_pass http://unix:{socket}; }} }}"
            ),
        );
        nginx::start_nginx(w);
        let titled = || Recipe::titled("gunicorn on a Unix socket");
        let restart = |recipe: &Recipe| {
            w.sh(&format!(
                "{} SOCKET={socket}\n{}",
                python_setup(),
                recipe.block("sh")
            ))
        };
        restart(&titled()).exits(0);

        let under_load = |recipe: Recipe| {
            let before = w.read("shop.log").matches("> started").count();
            let requests = send_slow_requests(4);
            wait_for_count(w, "shop.log", "> started", before + 2);
            let explained = w.json(&format!("list --port unix:{socket} --explain"), 0);
            let processes = explained["processes"].as_array().unwrap().iter();
            assert_eq!(
                processes
                    .filter_map(|it| it["diagnosis"]["connections"].as_u64())
                    .sum::<u64>(),
                2
            );
            restart(&recipe).exits(0);
            loss(requests)
        };
        compare(
            "gunicorn on a Unix socket",
            under_load(titled()),
            under_load(titled().with("--drain 30s", "")),
        );

        restart(&titled().with("--drain 30s", "--hold-connections"))
            .exits(1)
            .says("listens only on unix:");
        fs::write(w.path("broken"), "").unwrap();
        restart(&titled()).exits(10);
    });
}

/// A loss is a connection that is refused, or that ends without the status 1012. The control has no hold.
#[test]
fn websocket_clients() {
    sandboxed(&[Root], |w| {
        let titled = || Recipe::titled("A server with WebSocket clients");
        let restart = |recipe: Recipe| {
            w.sh(&format!("{}\n{}", python_setup(), recipe.block("sh")))
                .exits(0)
        };
        restart(titled());

        let with_clients = |recipe: Recipe| {
            let clients = w.spawn_sh(&format!("{}; exec python -m chat", python_setup()));
            wait_for(&clients, 4, "connected");
            restart(recipe);
            wait_for(&clients, 8, "connected");
            let ends = [logged(&clients, "closed"), logged(&clients, "refused")].concat();
            clients.kill_group();
            Loss::among(ends.iter().map(|status| status == "1012"))
        };
        compare(
            "WebSocket clients",
            with_clients(titled()),
            with_clients(titled().with("--drain 5s --hold-connections", "")),
        );
    });
}
