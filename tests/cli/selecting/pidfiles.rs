//! Pid files as programs and people write them.

use crate::harness::*;
use std::{
    fs::File,
    os::unix::fs::{chown, lchown, symlink},
    time::{Duration, SystemTime},
};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn the_pid_is_the_first_line_however_it_is_dressed() {
    anywhere(&[], |w| {
        let pid = w.start("./shop");
        let other = w.start("./helper");
        let postgres = format!("PID\n/var/lib/postgresql\n{other}\n5432\n");
        for form in [
            "PID",
            "PID\n",
            "\u{feff}PID\r\n",
            "\n\n  PID\t\n",
            "000PID\0\0",
            "PID\rx\r",
            &postgres,
        ] {
            let content = form.replace("PID", &pid.to_string());
            w.write("app.pid", &content);
            assert_eq!(
                w.json("list --pidfile app.pid", 0).targets(),
                [pid],
                "{form:?}"
            );
            assert_eq!(w.read("app.pid"), content);
        }
        w.json("stop --pidfile app.pid", 0);
        assert!(!alive(pid));
        assert!(w.path("app.pid").exists());
        w.assert_untouched(other);
    });
}

#[test]
fn a_file_that_names_nobody_is_absent() {
    sandboxed(&[], |w| {
        w.json("stop --pidfile app.pid", 3);
        for (content, cause) in [
            ("", "app.pid is empty"),
            (" \r\n", "app.pid is empty"),
            ("999999\n", "absent"),
        ] {
            w.write("app.pid", content);
            w.run("gracestop stop --pidfile app.pid")
                .exits(3)
                .says(cause);
        }
        w.write("app.pid", w.start("./helper").to_string());
        w.json("stop --pidfile app.pid --name shop", 3);
    });
}

#[test]
fn text_that_is_not_one_pid_is_an_error_with_its_cause() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        let utf16: Vec<u8> = format!("\u{feff}{pid}\r\n")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let cases: [(Vec<u8>, &str); 8] = [
            ("0".into(), "out of range"),
            ("-1".into(), "out of range"),
            ("4294967295".into(), "out of range"),
            (format!("{pid} {pid}").into(), "more than one word"),
            (format!("pid={pid}").into(), "not a whole number"),
            (format!("{pid}.5").into(), "not a whole number"),
            (utf16, "UTF-16"),
            (
                format!("{pid}{}", "\n".repeat(5000)).into(),
                "larger than 4096",
            ),
        ];
        for (content, cause) in cases {
            w.write("app.pid", content);
            w.run("gracestop stop --pidfile app.pid --ok absent")
                .exits(1)
                .says("app.pid")
                .says(cause);
        }
        w.run("mkfifo fifo").exits(0);
        for path in ["fifo", "bin", "/dev/zero"] {
            w.run(&format!("gracestop stop --pidfile {path}"))
                .exits(1)
                .says("not a regular file");
        }
        w.assert_untouched(pid);
    });
}

#[test]
fn a_file_older_than_its_process_is_refused() {
    anywhere(&[], |w| {
        let pid = w.start("./shop");
        w.write("app.pid", pid.to_string());
        set_time(w, SystemTime::now() - HOUR);
        let json = w.json("stop --pidfile app.pid --ok absent", 7);
        assert_eq!(json["error"]["code"], "stale_pidfile");
        for words in ["reused", "clock", &format!("--pid {pid}")] {
            assert!(json.error().contains(words));
        }
        assert!(json.targets().is_empty());
        w.json("stop --pidfile app.pid --name other", 3);
        w.assert_untouched(pid);
    });
}

#[test]
fn a_file_that_a_stranger_could_have_written_is_refused() {
    sandboxed(&[Root], |w| {
        w.write("app.pid", w.start(&format!("{NOBODY} ./shop")).to_string());
        symlink("app.pid", w.path("link.pid")).unwrap();
        for (mode, owner, code) in [
            (0o666, 0, 7),
            (0o644, 1234, 7),
            (0o644, 65534, 0),
            (0o600, 0, 0),
        ] {
            w.chmod("app.pid", mode);
            chown(w.path("app.pid"), Some(owner), None).unwrap();
            w.json("list --pidfile link.pid", code);
        }
        w.run(&format!(
            "{NOBODY} gracestop stop --pidfile app.pid --ok absent"
        ))
        .exits(6);
        w.chmod("app.pid", 0o666);
        for (selectors, code) in [
            ("shop", 0),
            ("--name shop", 0),
            ("--exe shop", 0),
            ("--user nobody", 7),
            ("--name other", 3),
        ] {
            w.json(&format!("list --pidfile app.pid {selectors}"), code);
        }
        w.chmod("app.pid", 0o644);
        lchown(w.path("link.pid"), Some(1234), None).unwrap();
        w.json("stop --pidfile link.pid", 7);
    });
}

#[test]
fn the_final_look_reads_the_file_again() {
    anywhere(&[], |w| {
        w.write("app.pid", w.start("./shop gate").to_string());
        let stop = w.spawn("gracestop stop --pidfile app.pid --json");
        w.wait_until_asked("shop");
        let new = w.start("./helper");
        w.write("app.pid", new.to_string());
        w.open_gate();
        assert_eq!(stop.finish().exits(8).json().pids("newcomers"), [new]);
    });
}

fn set_time(w: &World, time: SystemTime) {
    File::open(w.path("app.pid"))
        .unwrap()
        .set_modified(time)
        .unwrap();
}

#[test]
fn further_lines_count_if_they_run_the_same_service() {
    sandboxed(&[Root], |w| {
        let [first, second] = [w.start("./shop"), w.start("./shop two")];
        let others = [w.start("./helper"), w.start(&format!("{NOBODY} ./shop"))];
        let content = format!(
            "{first}\r\n{}\n\n{second}\n{}\n1798000000\n0\n",
            others[0], others[1]
        );
        w.write("app.pid", format!("{content}words\n"));
        assert_eq!(w.json("list --pidfile app.pid", 0).targets(), [first]);
        w.write("app.pid", content);
        assert_eq!(w.json("list --pidfile app.pid two", 0).targets(), [second]);
        assert_eq!(
            w.json("stop --pidfile app.pid", 0).targets(),
            [first, second]
        );
        others.into_iter().for_each(|pid| w.assert_untouched(pid));

        let json = w.json("stop --pidfile app.pid", 3);
        assert!(
            json.warning("pidfile")
                .contains(&format!("--pid {}", others[0]))
        );
    });
}

#[test]
fn a_further_line_with_another_script_does_not_count() {
    sandboxed(&[], |w| {
        let shells = ["a.sh", "a.sh", "b.sh"].map(|name| {
            w.script(name, "./helper\necho");
            parent(w.start(&format!("sh {name}")))
        });
        w.write("app.pid", shells.map(|pid| format!("{pid}\n")).concat());
        assert_eq!(
            w.json("list --pidfile app.pid --no-children", 0).targets(),
            shells[..2]
        );
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn age_does_not_count_against_a_process_that_holds_the_file() {
    sandboxed(&[], |w| {
        w.write("app.pid", "");
        let [holder, later] = [w.start("./shop hold=app.pid"), w.start("./shop")];
        w.write("app.pid", format!("{holder}\n{later}\n"));
        set_time(w, SystemTime::now() - HOUR);
        assert_eq!(w.json("stop --pidfile app.pid", 0).targets(), [holder]);
        w.assert_untouched(later);
    });
}

#[test]
fn a_time_in_the_future_is_a_warning() {
    anywhere(&[], |w| {
        w.write("app.pid", w.start("./shop").to_string());
        set_time(w, SystemTime::now() + HOUR);
        assert!(
            w.json("stop --pidfile app.pid", 0)
                .warning("pidfile")
                .contains("future")
        );
    });
}
