//! Quartz, Dubbo, RocketMQ and XXL-Job, each in a Spring Boot application.

use crate::{harness::*, recipe::*};
use std::{
    collections::HashSet,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
};

/// Dubbo and RocketMQ do not announce a loopback address. A bridge with no ports leads nowhere.
fn add_address(w: &World) {
    w.sh("ip link add shop up type bridge && ip address add 192.0.2.1/24 dev shop")
        .exits(0);
}

fn start_zookeeper(w: &World) {
    let zookeeper = "-Dzookeeper.admin.enableServer=false \
                     org.apache.zookeeper.server.ZooKeeperServerMain 2181 zookeeper";
    w.spawn(&format!(
        "{JAVA} -cp /usr/share/java/zookeeper.jar {zookeeper}"
    ));
    http::wait_for_port(2181);
}

#[test]
fn quartz() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled("Quartz");
        let start = || {
            let shop = w.spawn(&recipe.boot(w, "quartz"));
            wait_for(&shop, 1, "invoices");
            (logged(&shop, "invoices")[0].parse::<usize>().unwrap(), shop)
        };
        let (mut invoices, mut shop) = start();
        recipe.prove(|way| {
            wait_for(&shop, 1, "started");
            recipe.stop(w, way, shop.pid(), "");
            let expected = invoices + 1;
            (invoices, shop) = start();
            Loss {
                lost: expected - invoices,
                of: 1,
            }
        });
    });
}

#[test]
fn dubbo() {
    sandboxed(&[], |w| {
        add_address(w);
        start_zookeeper(w);
        let recipe = Recipe::titled("Dubbo");
        let shop = recipe.boot(w, "dubbo");
        let shop = format!("{shop} --spring.profiles.active=provider");
        std::os::unix::fs::symlink(jar("dubbo"), w.path("other.jar")).unwrap();
        let other = |profile: &str, port: u16, qos_port: u16| {
            let ports =
                format!("--dubbo.protocol.port={port} --dubbo.application.qos-port={qos_port}");
            let profile = format!("--spring.profiles.active={profile}");
            start(w, &format!("{JAVA} -jar other.jar {profile} {ports}"))
        };
        // This application was first, and has the default QoS port. It must stay online.
        let second = other("provider", 20881, 22222);
        let consumer = other("consumer", 20882, 22223);
        let second_gets_calls =
            || wait_for(&second, logged(&second, "started").len() + 16, "started");
        recipe.prove(|way| {
            let provider = start(w, &shop);
            wait_for(&provider, 10, "started");
            let before = logged(&consumer, "result").len();
            // A call that has only just begun is still running when the stop does.
            wait_for(&provider, logged(&provider, "started").len() + 1, "started");
            recipe.stop(w, way, provider.pid(), "");
            second_gets_calls();
            // A call that was cut off may fail only at its time-out.
            for number in logged(&consumer, "calling") {
                wait_for(&consumer, 1, &format!("result {number} "));
            }
            let results = logged(&consumer, "result").split_off(before);
            Loss::among(results.iter().map(|result| result.ends_with("done")))
        });

        // With the port that both were given, the hook fails and leaves the other one alone.
        let recipe = Recipe::titled("Dubbo").with("22301", "22222");
        recipe.boot(w, "dubbo");
        start(w, &shop);
        let json = recipe.spawn(w, "").finish().exits(0).json();
        json.warning("hook_failed");
        let services = w.run("curl -fsS --noproxy * http://127.0.0.1:22222/ls");
        assert!(services.exits(0).out.contains("zookeeper-A(Y)"));
    });
}

#[test]
fn rocketmq() {
    sandboxed(&[], |w| {
        add_address(w);
        // The broker takes no messages on a disk that is over 90% full, so it gets an empty one.
        w.run("mount -t tmpfs none /run").exits(0);
        let settings = "namesrvAddr=127.0.0.1:9876\nbrokerIP1=192.0.2.1\nstorePathRootDir=/run\n\
                        mappedFileSizeCommitLog=16777216\n";
        w.write("broker.conf", settings);
        let server = |main: &str| {
            let jars = format!("{PROJECT}/tests/services/rocketmq-servers/target/dependency/*");
            let opens = "--add-opens java.base/java.nio=ALL-UNNAMED \
                         --add-exports java.base/sun.nio.ch=ALL-UNNAMED";
            w.spawn(&format!(
                "env ROCKETMQ_HOME=. {JAVA} {opens} -cp {jars} org.apache.rocketmq.{main}"
            ))
            .wait_until_it_says("boot success");
        };
        server("namesrv.NamesrvStartup");
        server("broker.BrokerStartup -c broker.conf");
        w.wait_for("logs/rocketmqlogs/broker.log", "to name server completed");
        let recipe = Recipe::titled("RocketMQ");
        recipe.prove(|way| {
            let topic = if way == Way::Recipe {
                "orders"
            } else {
                "control"
            };
            let node = |profile: &str| {
                start(
                    w,
                    &format!(
                        "{} --spring.profiles.active={profile} --topic={topic}",
                        recipe.boot(w, "rocketmq")
                    ),
                )
            };
            kill(node("producer").pid(), libc::SIGKILL);
            let first = node("consumer");
            wait_for(&first, 4, "started");
            recipe.stop(w, way, first.pid(), "");

            // A successor gets what was not acknowledged. The markers are sent after the orders, to
            // every queue, so it has had all of those once it has begun all the markers.
            let second = node("consumer");
            kill(node("producer --kind=marker").pid(), libc::SIGKILL);
            until("the markers", || {
                (logged(&second, "started marker").len() >= 12).then_some(())
            });
            recipe.stop(w, Way::Recipe, second.pid(), "");
            let [started, finished] = ["started order", "finished order"]
                .map(|event| [logged(&first, event), logged(&second, event)].concat());
            assert_eq!(
                HashSet::<&String>::from_iter(&finished).len(),
                12,
                "no message is lost"
            );
            // A finished message may come again too, since the client does not confirm its offsets.
            Loss {
                lost: started.len() - finished.len(),
                of: 12,
            }
        });
    });
}

fn overlap(w: &World, options: &str, command: &str) -> Done {
    w.spawn_restart(&format!(
        "--word shop.jar -t 45s --overlap {options} -- {command}"
    ))
    .finish()
}

#[test]
fn quartz_under_overlap_cannot_open_its_embedded_database() {
    sandboxed(&[], |w| {
        let command = Recipe::titled("Quartz").boot(w, "quartz");
        let old = w.spawn(&command);
        wait_for(&old, 1, "started");
        let check = "--ready-log invoices";
        // It has no port, so the message does not say that it serves.
        let done = overlap(w, check, &command).exits(10).says("still runs");
        assert_eq!(done.json()["serving"], "old");
        assert!(w.read("shop.log").contains("The file is locked"));
        assert!(alive(old.pid()));
    });
}

#[test]
fn dubbo_under_overlap_is_withdrawn_from_the_registry_by_the_old_release() {
    sandboxed(&[], |w| {
        add_address(w);
        start_zookeeper(w);
        let settings = " --spring.profiles.active=provider --dubbo.protocol.port=20880";
        let command = Recipe::titled("Dubbo").boot(w, "dubbo") + settings;
        start(w, &command);
        let providers = || {
            let list = "org.apache.zookeeper.ZooKeeperMain ls -R /services";
            w.run(&format!(
                "{JAVA} -cp /usr/share/java/zookeeper.jar:/usr/share/java/commons-cli.jar {list}"
            ))
            .out
        };
        until("registration", || {
            providers().contains("192.0.2.1:").then_some(())
        });
        overlap(w, "--ready 20880 --ready-log '> ready'", &command).exits(0);
        let left = providers();
        assert!(
            left.contains("/services") && !left.contains("192.0.2.1:"),
            "{left}"
        );
    });
}

#[test]
fn xxl_job_under_overlap_is_withdrawn_until_its_next_heartbeat() {
    sandboxed(&[], |w| {
        let calls = xxl_job_admin();
        let last_call = || calls.lock().unwrap().last().cloned().unwrap_or_default();
        let command = Recipe::titled("XXL-Job").boot(w, "xxljob");
        let is_registered = || last_call().contains("/api/registry ").then_some(());
        w.spawn(&command);
        until("registration", is_registered);
        overlap(w, "--ready 9999", &command).exits(0);
        assert!(last_call().contains("/api/registryRemove "));
        until("the next heartbeat", is_registered);
    });
}

/// Stands in for the admin server's registry and callback endpoints, and keeps each path and body.
fn xxl_job_admin() -> Arc<Mutex<Vec<String>>> {
    let listener = TcpListener::bind("127.0.0.1:8088").unwrap();
    let calls = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&calls);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let head = Vec::from_iter(
                reader
                    .by_ref()
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty()),
            );
            let length = head.iter().find_map(|line| {
                line.to_lowercase()
                    .strip_prefix("content-length: ")?
                    .parse()
                    .ok()
            });
            let mut call = head.first().cloned().unwrap_or_default();
            let _ = reader.take(length.unwrap_or(0)).read_to_string(&mut call);
            log.lock().unwrap().push(call);
            let _ =
                (&stream).write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 12\r\n\r\n{\"code\":200}");
        }
    });
    calls
}

#[test]
fn xxl_job() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled("XXL-Job");
        let calls = xxl_job_admin();
        let called = |path: &str, body: &str| {
            calls
                .lock()
                .unwrap()
                .iter()
                .any(|call| call.contains(&format!("{path} ")) && call.contains(body))
        };
        recipe.prove(|way| {
            calls.lock().unwrap().clear();
            let shop = w.spawn(&recipe.boot(w, "xxljob"));
            until("registration", || {
                called("/api/registry", "shop").then_some(())
            });
            let trigger =
                r#"{"jobId": 1, "logId": 1, "executorHandler": "billing", "glueType": "BEAN"}"#;
            let _request = http::send(9999, "/run", trigger).unwrap();
            wait_for(&shop, 1, "started");
            recipe.stop(w, way, shop.pid(), "");
            let graceful = way == Way::Recipe;
            assert_eq!(called("/api/registryRemove", "shop"), graceful);
            assert_eq!(called("/api/callback", r#""handleCode":200"#), graceful);
            Loss {
                lost: 1 - logged(&shop, "finished").len(),
                of: 1,
            }
        });
    });
}
