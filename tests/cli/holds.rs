//! Holds that must not keep a service from being asked.

use crate::harness::*;

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_service_that_reads_from_its_own_child_is_asked_at_once() {
    sandboxed(&[Tool("bash")], |w| {
        w.start("bash -c 'exec ./shop < <(exec ./helper)'");
        let shop = w.ready("shop");
        w.ready("helper");
        w.run("gracestop stop --name shop -t forever")
            .exits(0)
            .says(&format!("sent TERM to shop ({shop})\n"));
    });
}
