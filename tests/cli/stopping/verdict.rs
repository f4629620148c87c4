//! What was not read is not known, and never ends in success.

use crate::harness::*;

/// Makes every read of this process's list of children fail with EIO.
fn break_children_file(w: &World, pid: i32) {
    w.run(&format!(
        "mount --bind /proc/1/mem /proc/{pid}/task/{pid}/children"
    ))
    .exits(0);
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn children_that_could_not_be_listed_are_an_error() {
    sandboxed(&[], |w| {
        w.start("./shop worker=./helper");
        let master = w.ready("shop");
        let worker = w.ready("helper");
        break_children_file(w, master);

        let json = w.json(&format!("stop --pid {master}"), 1);
        assert!(json.error().contains("children"));
        assert_eq!(json["error"]["pid"], master);
        assert!(!alive(master));
        assert!(alive(worker));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn run_fails_when_it_cannot_look_for_what_is_left() {
    sandboxed(&[], |w| {
        w.run("gracestop run -t 1 -- sh -c 'sleep 900 & prlimit --pid $PPID --nofile=4:4'")
            .exits(125)
            .says("Too many open files");
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_wait_that_fails_is_an_error() {
    sandboxed(&[], |w| {
        let no_poll = without(libc::SYS_ppoll, libc::ENOMEM);
        w.start("./shop stubborn");
        for verb in ["stop shop --settle 1h", "wait shop"] {
            let json = w
                .run(&format!("{no_poll} gracestop {verb} --json"))
                .exits(1)
                .json();
            assert!(json.error().contains("cannot wait"), "{json:?}");
        }
        w.run(&format!("{no_poll} gracestop run -- sleep 900"))
            .exits(125)
            .says("cannot wait");
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_stall_in_our_own_list_of_children_is_an_error() {
    sandboxed(&[], |w| {
        w.script(
            "stalled",
            "mkfifo fifo.$$; mount --bind fifo.$$ /proc/$$/task/$$/children; exec gracestop \"$@\"",
        );
        w.start("./shop worker=./helper");
        let [pid, _] = ["shop", "helper"].map(|id| w.ready(id));
        w.run(&format!("./stalled stop --pid {pid}"))
            .exits(1)
            .says("stalls");
        assert!(!alive(pid));
        w.run("./stalled run -- sh -c 'sleep 900 &'")
            .exits(125)
            .says("stalls");
    });
}
