//! Drains on the guest's older kernel.

use crate::{
    guest::{POSTGRES, in_guest, load_all_modules, load_modules},
    harness::{wires::*, *},
};

#[test]
#[ignore = "runs in the guest"]
fn every_byte_arrives() {
    in_guest(|w| {
        load_all_modules(w);
        load_modules(w, "veth nft_numgen");
        w.sh("busybox mv /data . && busybox chown -R nobody data && busybox chmod 700 data")
            .exits(0);
        let postgres = format!("{NOBODY} {POSTGRES} -D data -c shared_buffers=8MB -c fsync=off");
        let routes = [loopback(), lossy(w)];
        for server in [
            Server::web(),
            Server::redis(),
            Server::postgresql(w, &postgres),
        ] {
            for route in routes.iter().flatten() {
                server.loses_nothing_in_a_drain(w, route);
            }
        }
    });
}
