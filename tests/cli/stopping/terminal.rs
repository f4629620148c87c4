//! `stop` on a real pseudo-terminal.

use crate::harness::*;

#[test]
fn a_wait_shows_a_live_line_and_ends_in_a_summary() {
    anywhere(&[], |w| {
        let pid = w.start("./shop TOKEN gate");
        let mut terminal = w.terminal("gracestop stop TOKEN -t 5m");
        terminal.expect(&format!("waiting for shop ({pid}) after TERM; KILL in "));
        terminal.expect("\r\x1b[2K");
        w.open_gate();
        terminal.expect("\x1b[32mstopped");
        assert!(terminal.finish().success());
    });
}

#[test]
fn a_restart_shows_each_thing_that_it_waits_for() {
    sandboxed(&[], |w| {
        let options = "--log log --ready-cmd 'test -e gate' --min-uptime 1h";
        let mut terminal = w.terminal(&format!(
            "gracestop restart --name shop {options} -- ./shop"
        ));
        terminal.expect("waiting until ready: --ready-cmd exited with status 1; giving up in ");
        w.open_gate();
        terminal.expect("the checks hold, and it has to stay up; done in ");
        terminal.keys("\x03");
        terminal.finish();
    });
}

#[test]
fn no_color_takes_the_colour_and_leaves_the_live_line() {
    anywhere(&[], |w| {
        w.start("./shop TOKEN gate");
        let mut terminal = w.terminal("env NO_COLOR=1 gracestop stop TOKEN -t forever");
        terminal.expect("waiting for shop");
        w.open_gate();
        terminal.expect("gracestop: stopped");
        assert!(terminal.finish().success());
        assert!(!terminal.screen().contains("\x1b[0m"));
    });
}

#[test]
fn confirm_shows_the_arguments_and_takes_only_yes() {
    anywhere(&[], |w| {
        let pid = w.start("./shop --port=1");
        for (keys, code) in [
            ("n\n", Some(7)),
            ("\n", Some(7)),
            ("\x04", Some(7)),
            ("\x03", None),
            ("Yes\n", Some(0)),
        ] {
            w.assert_untouched(pid);
            let mut terminal = w.terminal(&format!(
                "sh -c 'exec gracestop stop -p {pid} --confirm 2>log'"
            ));
            terminal.expect("./shop --port=1");
            terminal.expect("[y/N]");
            terminal.keys(keys);
            assert_eq!(terminal.finish().code(), code, "{keys:?}");
            assert!(!w.read("log").contains("--port"));
        }
        assert!(!alive(pid));
    });
}

#[test]
fn a_worker_that_starts_during_the_question_is_stopped_with_the_rest() {
    sandboxed(&[], |w| {
        w.start("./shop respawn worker=./helper");
        let master = w.ready("shop");
        let mut terminal = w.terminal(&format!(
            "gracestop stop -p {master} --confirm --poll-interval 1h"
        ));
        terminal.expect("[y/N]");
        kill(w.ready("helper"), libc::SIGKILL);
        until("the next worker", || {
            (w.events("ready helper").len() == 2).then_some(())
        });
        terminal.keys("y\n");
        assert!(terminal.finish().success());
        assert_eq!(w.got("helper"), ["TERM"]);
    });
}

#[test]
fn a_long_command_keeps_both_its_ends_in_the_table() {
    anywhere(&[], |w| {
        w.start(&format!("./shop TOKEN {} orders.jar", "-Dx=y ".repeat(50)));
        let mut terminal = w.terminal("gracestop list TOKEN");
        terminal.expect("./shop");
        terminal.expect("orders.jar\r\n");
        assert!(terminal.finish().success());
        assert!(terminal.screen().lines().all(|line| line.len() <= 80));
    });
}
