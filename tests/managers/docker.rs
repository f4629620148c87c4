//! The program with which Docker publishes a port. It runs without an engine.

use crate::{advice, harness::*, tool};

#[test]
fn the_proxy_is_spared_unless_it_is_picked() {
    sandboxed(&[], |w| {
        let container = w.start("./shop listen=127.0.0.1:80 serve");
        let program = tool("usr/sbin/docker-proxy");
        // It reports to the engine on descriptor 3.
        let proxy = w.spawn_sh(&format!(
            "exec {program} -proto tcp -host-ip 0.0.0.0 -host-port 8080 \
             -container-ip 127.0.0.1 -container-port 80 3>/dev/null"
        ));
        http::wait_for_port(8080);
        let pid = proxy.pid();
        w.write("proxy.pid", pid.to_string());

        for verb in ["stop --ok absent", "list", "wait"] {
            let json = w.json(&format!("{verb} --port 8080"), 7);
            assert_eq!(json.spared(pid), "manager");
            assert!(advice(json.error()).starts_with("docker stop"));
        }
        let picks = [
            "docker-proxy",
            "--name docker-proxy",
            &format!("--exe {program}"),
            &format!("--pid {pid}"),
            "--pidfile proxy.pid",
        ];
        for pick in picks {
            assert_eq!(
                w.json(&format!("list --port 8080 {pick}"), 0).targets(),
                [pid]
            );
        }
        w.assert_untouched(container);
    });
}
