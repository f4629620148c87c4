//! nginx with Debian's own configuration: stopping it, and draining a server behind it.

use crate::{harness::*, recipe::*};
use std::{fs, path::Path};

const UPSTREAMS: &str = "/etc/nginx/conf.d/upstreams.conf";
const SITE: &str = "/etc/nginx/sites-enabled/default";
const ROLLING: &str = "A rolling restart behind nginx";

/// Gives nginx's directories private copies, in the mount namespace that each test has.
pub fn install(w: &World, upstreams: &str, site: &str) {
    w.sh(
        "cp -r /etc/nginx etc && mount --bind etc /etc/nginx &&
          for dir in /run /var/log/nginx /var/lib/nginx; do mount -t tmpfs none $dir || exit; done",
    )
    .exits(0);
    fs::write(UPSTREAMS, upstreams).unwrap();
    fs::write(SITE, site).unwrap();
    let script = format!("{PROJECT}/docs/recipes/nginx-backend");
    std::os::unix::fs::symlink(script, w.path("bin/nginx-backend")).unwrap();
}

/// Returns the master's PID once every worker runs.
pub fn start_nginx(w: &World) -> i32 {
    let master = w.spawn("nginx -g 'daemon off;'").pid();
    let cores = w.run("getconf _NPROCESSORS_ONLN").exits(0).out;
    until("nginx's workers", || {
        (w.run(&format!("pgrep -cP {master}")).out == cores).then_some(())
    });
    master
}

#[test]
fn download() {
    sandboxed(&[Root], |w| {
        let recipe = Recipe::titled("nginx");
        w.write("download", "x".repeat(3_000_000) + "done");
        let root = w.path("").display().to_string();
        let site = format!("server {{ listen 127.0.0.1:8080; root {root}; limit_rate 1m; }}");
        install(w, "", &site);
        recipe.prove(|way| {
            let master = start_nginx(w);
            let download = http::send(8080, "/download", "").unwrap();
            download.peek(&mut [0]).unwrap();
            let reader = std::thread::spawn(|| http::is_done(download));
            recipe.stop(w, way, master, "");
            Loss::among([reader.join().unwrap()])
        });
    });
}

/// Makes a host at 192.0.2.N on the bridge. Returns the prefix that runs a command in its network.
fn add_host(w: &World, n: u8) -> String {
    let host = w.spawn("unshare --net sh -c 'echo made; exec sleep 3600'");
    host.wait_until_it_says("made");
    let pid = host.pid();
    let on_host = format!("nsenter --net --target {pid}");
    w.sh(&format!(
        "ip link add to{n} master hosts up type veth peer name eth0 netns {pid} &&
         {on_host} sh -c 'ip link set eth0 up && ip address add 192.0.2.{n}/24 dev eth0'"
    ))
    .exits(0);
    on_host
}

#[test]
fn rolling_restart_of_two_hosts_on_one_port() {
    sandboxed(&[Root], |w| {
        let recipe = Recipe::titled(ROLLING);
        let put_back = Recipe::titled(ROLLING).with_second("sh");
        let upstreams = "upstream shop {
            server 192.0.2.1:8081 weight=2;
            server 192.0.2.2:8081;
            server 192.0.2.3:8081 down;
        }";
        // nginx neither retries nor routes around a failure, so that each one shows.
        let site = "server {
            listen 127.0.0.1:8080;
            location / { proxy_pass http://shop; proxy_next_upstream off; }
        }";
        install(w, upstreams, site);
        w.sh("ip link add hosts up type bridge && ip address add 192.0.2.254/24 dev hosts")
            .exits(0);
        let shop = recipe.boot(w, "web-2.7");
        let instance = |on_host: &str| start(w, &format!("{on_host} {shop} --server.port=8081"));
        let mut hosts = [1, 2].map(|n| {
            let on_host = add_host(w, n);
            (format!("192.0.2.{n}:8081"), instance(&on_host), on_host)
        });
        start_nginx(w);
        recipe.prove(|way| {
            steady_requests("/work?ms=200", || {
                for (server, shop, on_host) in &mut hosts {
                    wait_for(shop, logged(shop, "started").len() + 10, "started");
                    let setup =
                        format!("SERVER={server}; gracestop() {{ {on_host} gracestop \"$@\"; }}");
                    let json = recipe.stop(w, way, shop.pid(), &setup);
                    if way == Way::Kill {
                        assert_eq!(json.concerns(), ["requests_cut"]);
                        return;
                    }
                    *shop = instance(on_host);
                    w.sh(&format!("SERVER={server}; {}", put_back.block("sh")))
                        .exits(0);
                    assert_eq!(w.read(UPSTREAMS), upstreams);
                }
            })
        });
    });
}

#[test]
fn one_server_is_marked_however_it_is_written() {
    sandboxed(&[Root], |w| {
        let upstreams = "
            # server 127.0.0.1:808;
            upstream shop {\r
                server\t127.0.0.1:808 MARK max_fails=3; # the first\r
                server 127.0.0.1:8081; server [::1]:808; server unix:/run/shop.sock;
            }";
        let site = "upstream admin { server 127.0.0.2:808; server 127.0.0.1:808 MARK; }";
        let written = |mark| [upstreams, site].map(|text| text.replace(" MARK", mark));
        let on_disk = || [UPSTREAMS, SITE].map(|file| w.read(file));
        install(w, &written("")[0], &written("")[1]);
        start_nginx(w);

        // A second call, as from a deploy that is run again, adds no second mark.
        for _ in 0..2 {
            w.run("nginx-backend down 127.0.0.1:808").exits(0);
            assert_eq!(on_disk(), written(" down"));
        }
        w.run("nginx-backend up 127.0.0.1:808").exits(0);
        assert_eq!(on_disk(), written(""));
        assert!(Path::new(SITE).is_symlink());

        for server in ["[::1]:808", "unix:/run/shop.sock"] {
            w.run(&format!("nginx-backend down {server}")).exits(0);
            assert!(w.read(UPSTREAMS).contains(&format!("{server} down;")));
        }
    });
}

#[test]
fn what_cannot_be_drained_is_not_stopped() {
    sandboxed(&[Root], |w| {
        let upstreams = "
            # server 127.0.0.4:8081;
            upstream shop { server 127.0.0.1:8081; server 127.0.0.2:8081 weight=2 down; }
            upstream odd { server 127.0.0.1:9; server
                127.0.0.3:8081; }";
        install(w, upstreams, "");
        let shop = w.start("./shop listen=0.0.0.0:8081");
        let fails = |server: &str, cause: &str| {
            let recipe = Recipe::titled(ROLLING);
            let done = recipe.spawn(w, &format!("SERVER={server}")).finish();
            assert!(!done.says(cause).status.success());
            assert_eq!(w.read(UPSTREAMS), upstreams);
            w.assert_untouched(shop);
        };
        fails("127.0.0.1:8081", "nginx.pid");
        start_nginx(w);
        fails("127.0.0.1:8081", "no other server is up");
        fails("localhost:8081", "no upstream has");
        fails("127.0.0.4:8081", "no upstream has");
        fails("", "no upstream has");
        fails("127.0.0.3:8081", "on one line");
        fs::write(SITE, "half an edit").unwrap();
        fails("127.0.0.3:8081", "test failed");
    });
}

#[test]
fn a_reload_that_does_not_take_is_a_failure() {
    sandboxed(&[Root], |w| {
        let upstreams = "upstream shop { server 127.0.0.1:8081; server 127.0.0.2:8081; }";
        install(w, upstreams, "");
        start_nginx(w);
        // This passes nginx's own test, but the master cannot bind the port and keeps the old file.
        w.start("./shop listen=127.0.0.1:8082");
        fs::write(SITE, "server { listen 127.0.0.1:8082; }").unwrap();
        w.sh("sed s/=2m/=1s/ bin/nginx-backend | sh -s down 127.0.0.1:8081")
            .exits(1)
            .says("old workers still run");
    });
}
