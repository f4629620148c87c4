//! Units and a kernel about which a guess would be wrong. `guest` runs these after those of `systemd`.

use crate::{
    guest::{NODE, in_guest},
    harness::*,
    systemd::{run_shop, write_service},
    tool,
};
use std::fs;

fn start(w: &World, name: &str, lines: &str) {
    write_service(w, "system", name, lines);
    w.run(&format!("systemctl start '{name}'")).exits(0);
}

#[test]
#[ignore = "runs in the guest"]
fn an_edited_unit_and_one_that_a_socket_starts_get_a_warning() {
    in_guest(|w| {
        start(w, "edited", &run_shop(w));
        w.ready("shop");
        write_service(w, "system", "edited", &format!("{} anew", run_shop(w)));
        let json = w.json("restart --service edited --min-uptime 0", 0);
        assert_eq!(json.warnings(), ["manager_warning"]);
        assert!(
            json.warning("manager_warning")
                .ends_with("systemctl daemon-reload")
        );
        let command = "sh -c 'systemctl daemon-reload && systemctl restart edited'";
        let json = w.restart(&format!("--name shop --min-uptime 0 -- {command}"), 0);
        assert!(
            w.read(&format!("/proc/{}/cmdline", json.started()))
                .contains("anew")
        );

        w.json("stop --service edited", 0);
        fs::write(
            "/etc/systemd/system/edited.socket",
            "[Socket]\nListenStream=8099\n",
        )
        .unwrap();
        w.run("systemctl start edited.socket edited.service")
            .exits(0);
        let json = w.json("stop --service edited", 0);
        assert!(json.warning("manager_warning").contains("edited.socket"));
        w.run("systemctl stop edited.socket").exits(0);
    });
}

#[test]
#[ignore = "runs in the guest"]
fn an_escaped_name_and_a_client_with_no_value_option() {
    in_guest(|w| {
        let refusal = "echo unrecognized option >&2; exit 1";
        w.script(
            "bin/systemctl",
            &format!("case $* in *--value*) {refusal};; esac; exec /bin/systemctl \"$@\""),
        );
        start(w, r"my\x2dshop", &run_shop(w));
        let old = w.ready("shop");
        assert_eq!(
            w.json(r"restart --service 'my\x2dshop' --min-uptime 0", 0)
                .targets(),
            [old]
        );
        w.json("restart --name shop --min-uptime 0", 0);
        w.json(r"stop --service 'my\x2dshop.service'", 0);
    });
}

#[test]
#[ignore = "runs in the guest"]
fn a_restart_on_another_host_is_judged_by_what_happens_here() {
    in_guest(|w| {
        w.script(
            "bin/systemctl",
            "test $1 = -H || exec /bin/systemctl \"$@\"",
        );
        start(w, "here", &run_shop(w));
        let shop = w.ready("shop");
        let json = w.restart("--name shop -t 1h -- systemctl -H other restart here", 5);
        assert_eq!(json["serving"], "old");
        w.assert_untouched(shop);
        w.json("stop --service here", 0);
    });
}

#[test]
#[ignore = "runs in the guest"]
fn what_a_unit_leaves_of_a_start_script_is_stopped() {
    in_guest(|w| {
        w.script("start", "./shop web listen=127.0.0.1:8080; exit");
        start(
            w,
            "lax",
            &format!("ExecStart={}\nKillMode=process", w.path("start").display()),
        );
        let old = w.ready("shop");
        assert_eq!(
            w.json("restart --service lax --min-uptime 0", 0)
                .signals(old),
            ["TERM"]
        );
        w.json("stop --service lax", 0);
        assert_eq!(running("shop"), [0; 0]);
    });
}

#[test]
#[ignore = "runs in the guest"]
fn the_limit_of_a_unit_begins_anew_after_its_stop_step() {
    in_guest(|w| {
        for (name, words, code) in [("slow", "drain=2500", 0), ("stuck", "stubborn", 4)] {
            let step = "ExecStop=/bin/sleep 3.5\nTimeoutStopSec=5";
            start(
                w,
                name,
                &format!("{} id={name} {words}\n{step}", run_shop(w)),
            );
            w.ready(name);
            w.json(&format!("stop --service {name}"), code);
        }
    });
}

#[test]
#[ignore = "runs in the guest"]
fn each_instance_of_pm2_has_a_limit_of_its_own() {
    in_guest(|w| {
        let pm2 = tool("node_modules/pm2/bin/pm2");
        w.script(
            "bin/pm2",
            &format!(
                "PM2_HOME={} exec {NODE} {pm2} \"$@\"",
                w.path("pm2").display()
            ),
        );
        for (name, words, code) in [("slow", "drain=4000", 0), ("stuck", "stubborn", 4)] {
            let count = if code == 0 { 4 } else { 1 };
            let options = format!("--name {name} -i {count} -x --kill-timeout 15000");
            w.run(&format!("pm2 start ./shop {options} -- id={name} {words}"))
                .exits(0);
            w.nth_ready(name, count);
            let json = w.json(&format!("stop --service pm2:{name}"), code);
            assert_eq!(json.targets().len(), count);
        }
        w.run("pm2 kill").exits(0);
    });
}
