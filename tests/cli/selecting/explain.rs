//! `list --explain`, labels, and the log that a failed stop names.

use crate::harness::{http::Client, *};
use serde_json::json;

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn explain_shows_what_an_operator_needs_and_sends_nothing() {
    sandboxed(&[], |w| {
        let pid = w.start_sh("./shop web listen=127.0.0.1:8080 >shop.log; :");
        let mut clients = [(); 3].map(|()| Client::connect("127.0.0.1:8080").unwrap());
        assert!(clients[2].send("/slow"));
        w.wait_for("events", "began");

        let dir = w.path("shop.log").parent().unwrap().display().to_string();
        let out = w.run("gracestop list --name shop --explain").exits(0).out;
        let words = Vec::from_iter(out.split_whitespace()).join(" ");
        let expected = [
            format!("shop ({pid}) parent sh ({})", parent(pid)),
            format!("directory {dir} "),
            "TERM catches it ports 8080/tcp; 3 open connections requests about 1 in flight".into(),
            format!("stdout {dir}/shop.log"),
        ];
        for part in expected {
            assert!(words.contains(&part), "no {part:?} in {out}");
        }

        let json = w.json("list --name shop --explain", 0);
        let process = json.process(pid);
        assert_eq!(process["in_flight"], 1);
        assert_eq!(process["directory"], dir);
        assert_eq!(process["stdout"], format!("{dir}/shop.log"));
        assert_eq!(process["manager"], json!(null));
        assert_eq!(process["diagnosis"]["listening"], json!(["8080/tcp"]));
        w.assert_untouched(pid);
    });
}

#[test]
fn explain_does_not_guess_at_another_users_process() {
    sandboxed(&[Root], |w| {
        let pid = w.start("./shop listen=127.0.0.1:8080");
        let done = w.run(&format!("{NOBODY} gracestop list shop --explain --json"));
        let json = done.exits(6).json();
        for key in ["in_flight", "directory", "stdout"] {
            assert_eq!(json.process(pid).get(key), Some(&json!(null)), "{key}");
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_survivor_has_its_log_named_as_text() {
    sandboxed(&[], |w| {
        w.start_sh("exec ./shop stubborn >\"$(printf 'a\\033b.log')\"");
        let stop = w.run("gracestop stop shop -q -t 0 --no-kill").exits(5);
        stop.says("; its log is /").says("a\\u{1b}b.log");
        w.run("gracestop stop shop -s KILL").exits(4);

        w.start_sh("exec ./shop stubborn >/dev/null");
        let stop = w.run("gracestop stop shop -t 0 --no-kill").exits(5);
        assert!(!stop.err.contains("its log"), "{stop:#?}");
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_forced_stop_names_the_log() {
    sandboxed(&[], |w| {
        // KILL waits only briefly for it, so on a loaded machine this may take another try.
        until("the log to be named", || {
            w.start_sh("exec ./shop stubborn >shop.log");
            let stop = w.run("gracestop stop shop -t 0").exits(4);
            stop.err.ends_with("/shop.log\n").then_some(())
        });
    });
}

#[test]
fn a_process_goes_by_its_script_or_by_the_name_that_started_it() {
    sandboxed(&[], |w| {
        std::os::unix::fs::symlink("shop", w.path("till")).unwrap();
        w.write("start.sh", "./till; :");
        let till = w.start("sh -e start.sh --password hunter2");
        let done = w.run("gracestop stop start.sh --json").exits(0);
        assert!(!(done.out.clone() + &done.err).contains("hunter2"));
        let json = done
            .says(&format!("till ({till})"))
            .says("start.sh (")
            .json();
        assert_eq!(json.process(till)["label"], "till");
        assert_eq!(json.process(till)["name"], "shop");
    });
}
