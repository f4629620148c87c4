//! `--ready-log` and `--ready-status`.

use crate::harness::*;

const RESTART: &str = "--name shop --min-uptime 0 --ready-log 'is up'";

#[test]
fn only_what_the_new_release_writes_counts() {
    sandboxed(&[], |w| {
        w.start("./shop");
        w.write("shop.log", "an earlier one is up\n");
        let hook = "--pre-stop 'echo the old one is up >>shop.log'";
        let json = w.restart(
            &format!("{RESTART} {hook} --ready-timeout 0.3 -- ./shop"),
            10,
        );
        assert!(
            json.warning("not_ready")
                .contains("--ready-log has not found")
        );

        w.script(
            "start",
            "printf 'it is'; sleep 0.2; echo ' up'; exec ./shop",
        );
        w.restart(&format!("{RESTART} -- ./start"), 0);
    });
}

#[test]
fn a_log_may_be_cut_or_replaced() {
    sandboxed(&[], |w| {
        for first in ["", "rm shop.log;"] {
            w.write("shop.log", "old\n".repeat(100));
            w.script(
                "start",
                &format!("{first} (echo it is up; seq 1000) >shop.log; exec ./shop"),
            );
            w.restart(&format!("{RESTART} -- ./start"), 0);
        }
    });
}

#[test]
fn a_log_that_cannot_be_read_is_an_error_before_any_signal() {
    sandboxed(&[], |w| {
        let shop = w.start("./shop");
        w.run(&format!(
            "gracestop restart {RESTART} --log /dev/null -- ./shop"
        ))
        .exits(1)
        .says("--ready-log cannot read");
        w.assert_untouched(shop);
    });
}

#[test]
fn the_statuses_take_the_place_of_2xx() {
    sandboxed(&[], |w| {
        w.start("./shop web listen=127.0.0.1:8080");
        for (status, code) in [(401, 0), (302, 0), (403, 10), (200, 10)] {
            w.json(&format!("wait -t 0 --ready http://localhost:8080/status/{status} --ready-status '300-399, 401'"), code);
        }
    });
}
