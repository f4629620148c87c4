//! A host with no CPU to spare, and a service that never rests. `scripts/bench` has the times.

use crate::harness::*;

/// Those who start this way starve each other, and leave the other tests their share.
const STARVED: &str = "nice -n 10";
const MOST_THREADS: usize = 8;

fn busy_loops() -> usize {
    16 * std::thread::available_parallelism().unwrap().get()
}

/// Waits for the job to exit, and checks that it never has many threads.
fn finish_with_few_threads(job: Job) -> Done {
    until("gracestop to exit", || {
        let threads = count_of(job.pid(), "task");
        assert!(threads <= MOST_THREADS, "{threads} threads");
        (!alive(job.pid())).then_some(())
    });
    job.finish()
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn kill_is_sent_on_a_starved_host() {
    sandboxed(&[], |w| {
        w.start(&format!(
            "{STARVED} ./shop stubborn idlers=300 spinners={}",
            busy_loops()
        ));
        for _ in 0..2 {
            let stop = w.spawn(&format!(
                "{STARVED} gracestop stop shop -t 0.5 --kill-wait 1m"
            ));
            finish_with_few_threads(stop).exits(4);
            assert_eq!(running("shop"), [0; 0]);

            // The second time, the busy loops are strangers.
            w.start("./shop stubborn idlers=300");
            w.start(&format!("{STARVED} ./helper spinners={}", busy_loops()));
        }
    });
}

#[test]
fn gracestop_answers_its_own_signals_on_a_starved_host() {
    sandboxed(&[], |w| {
        w.start(&format!(
            "{STARVED} ./shop stubborn idlers=300 spinners={}",
            busy_loops()
        ));
        let stop = w.spawn(&format!(
            "{STARVED} gracestop stop shop -t forever --poll-interval 10ms"
        ));
        w.wait_until_asked("shop");
        kill(stop.pid(), libc::SIGTERM);
        finish_with_few_threads(stop).dies_of(libc::SIGTERM);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_wait_keeps_no_descriptor_for_a_child_that_is_gone() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop brief=50");
        let wait = w.spawn(&format!(
            "gracestop wait --pid {pid} -v --poll-interval 10ms"
        ));
        until("300 children to come and go", || {
            (wait.err().matches("is gone").count() >= 300).then_some(())
        });
        // A child is forked every 2 ms at most, so about 25 are alive.
        let descriptors = count_of(wait.pid(), "fd");
        assert!(descriptors < 150, "{descriptors} descriptors");
        kill(pid, libc::SIGTERM);
        wait.finish().exits(0);
    });
}
