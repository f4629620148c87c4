//! Spring Boot with Tomcat.

use crate::{harness::*, recipe::*, servers::Nginx};
use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

fn requests_in_flight(w: &World, title: &'static str) {
    let recipe = Recipe::titled(title);
    recipe.prove(|way| {
        let shop = start(w, &recipe.boot(w, "web"));
        let loss = slow_requests(&shop, 8080, || drop(recipe.stop(w, way, shop.pid(), "")));
        assert_eq!(
            logged(&shop, "destroyed").len(),
            usize::from(way == Way::Recipe)
        );
        loss
    });
}

#[test]
fn graceful() {
    sandboxed(&[], |w| requests_in_flight(w, "Spring Boot"));
}

#[test]
fn actuator() {
    sandboxed(&[], |w| {
        requests_in_flight(w, "Spring Boot by its actuator")
    });
}

#[test]
fn int_in_the_foreground() {
    sandboxed(&[], |w| requests_in_flight(w, "Spring Boot by INT"));
}

#[test]
fn int_in_the_background() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled("Spring Boot by INT");
        w.script("start.sh", &format!("{} & wait", recipe.boot(w, "web")));
        start(w, "./start.sh");
        let stop = w.spawn_sh(&format!("{} --json", recipe.block("sh").trim_end()));
        stop.wait_until_it_says("ignores INT");
        assert!(
            http::is_done(http::send(8080, "/work?ms=0", "").unwrap()),
            "it goes on serving"
        );
        kill(running("java")[0], libc::SIGTERM);
        stop.finish().json().warning("signal_ignored");
    });
}

#[test]
fn thread_pool() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled("A Spring thread pool");
        recipe.prove(|way| {
            let shop = start(w, &recipe.boot(w, "web"));
            assert!(http::is_done(
                http::send(8080, "/queue?tasks=10&ms=500", "").unwrap()
            ));
            recipe.stop(w, way, shop.pid(), "");
            Loss {
                lost: 10 - logged(&shop, "finished").len(),
                of: 10,
            }
        });
    });
}

#[test]
fn rolling_restart() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled("A rolling restart behind nginx");
        let instance = |port: u16| {
            start(
                w,
                &format!("{} --server.port={port}", recipe.boot(w, "web")),
            )
        };
        let mut instances = [8081, 8082].map(|port| (port, instance(port)));
        // nginx neither retries nor routes around a failure, so that each one shows.
        let nginx = Nginx::start(
            w,
            "upstream shop { server 127.0.0.1:8081; server 127.0.0.1:8082; }
             server {
                 listen 127.0.0.1:8080;
                 location / { proxy_pass http://shop; proxy_next_upstream off; }
             }",
        );
        recipe.prove(|way| {
            let rolled = AtomicBool::new(false);
            let client =
                || {
                    let load = (0..2000).take_while(|_| !rolled.load(Ordering::Relaxed));
                    Vec::from_iter(load.map(|_| {
                        http::send(8080, "/work?ms=200", "order").is_ok_and(http::is_done)
                    }))
                };
            let answers: Vec<bool> = thread::scope(|scope| {
                let clients = [(); 6].map(|()| scope.spawn(client));
                for (port, shop) in &mut instances {
                    wait_for(shop, logged(shop, "started").len() + 10, "started");
                    recipe.stop(
                        w,
                        way,
                        shop.pid(),
                        &format!("PORT={port} CONF={}", nginx.conf),
                    );
                    *shop = instance(*port);
                    w.sh(&format!(
                        "sed -i 's/ down;/;/' {0} && nginx -c {0} -s reload",
                        nginx.conf
                    ))
                    .exits(0);
                    wait_for(shop, 1, "finished");
                }
                rolled.store(true, Ordering::Relaxed);
                clients
                    .into_iter()
                    .flat_map(|client| client.join().unwrap())
                    .collect()
            });
            Loss {
                lost: answers.iter().filter(|done| !**done).count(),
                of: answers.len(),
            }
        });
    });
}
