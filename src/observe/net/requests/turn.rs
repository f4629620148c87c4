//! Telling from a connection's counters whether its client waits for an answer. Nothing here reads
//! what was sent: it is the server's turn if the client spoke last.

use crate::model::{Connection, Counts, Inode, Phase};
use std::{cmp::Ordering, time::Duration};

/// A request that came less than this before the close may only have crossed it. On a busy host a
/// server waits nearly as long for a CPU.
const BRIEF: Duration = Duration::from_millis(50);
/// The longest tick of the kernel's clock.
const TICK: Duration = Duration::from_millis(10);
/// The sizes of TLS's close_notify alert under the usual ciphers. It is neither a request nor an answer.
/// On TLS 1.3 Java pads it to 40 bytes.
const TLS_CLOSE_NOTIFY_SIZES: [u64; 4] = [23, 24, 31, 40];
/// No request of HTTP is as short as this.
const SHORTER_THAN_A_REQUEST: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// The connection is idle.
    Client,
    /// A request is in flight.
    Server,
}

/// What an earlier reading of a connection showed.
#[derive(Clone, Copy, Debug)]
pub struct Earlier {
    pub turn: Turn,
    pub counts: Counts,
    /// The inode is 0 while no process has the connection.
    pub inode: Inode,
    /// The request was in flight before the first signal.
    pub predates_signal: bool,
    /// The server had accepted the connection, and read all that came or a part of its first request.
    pub was_read: bool,
    /// Some of an answer had not left the host.
    pub had_unsent: bool,
    pub is_multipath: bool,
}

/// See `model::Cuts`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Clear,
    Brief,
    Crossed,
}

impl Earlier {
    const AFTER_HANDSHAKE: Earlier = Earlier {
        turn: Turn::Client,
        counts: Counts::AFTER_HANDSHAKE,
        inode: 0,
        predates_signal: false,
        was_read: false,
        had_unsent: false,
        is_multipath: false,
    };
}

/// The turn is `None` if the counters do not tell.
pub fn turn(now: &Connection, earlier: Option<Earlier>) -> Option<Turn> {
    let earlier = earlier.unwrap_or(Earlier::AFTER_HANDSHAKE);
    let news = now.counts.since(earlier.counts);
    if news.bytes_out == 0 && news.data_segs_in == 0 {
        return Some(earlier.turn);
    }
    if news.bytes_out == 0 || now.unread > 0 {
        return Some(Turn::Server);
    }
    match now.since_data_in.cmp(&now.since_data_out) {
        Ordering::Less => Some(Turn::Server),
        Ordering::Greater => Some(Turn::Client),
        Ordering::Equal => break_tie(now, news),
    }
}

/// Both sides spoke within one tick of the clock: a quick answer, or a prompt next request. The
/// acknowledgements tell them apart, since data carries one for all that came before it.
fn break_tie(now: &Connection, news: Counts) -> Option<Turn> {
    let was_acknowledged_later = now.since_acknowledgement_in < now.since_data_out;
    if now.counts.data_segs_in == 1 || now.has_unacknowledged || was_acknowledged_later {
        Some(Turn::Client)
    } else if now.owes_acknowledgement || news.non_data_segs_in == 0 {
        Some(Turn::Server)
    } else {
        None
    }
}

/// The guess is for a tie that nothing else breaks. A client that has acknowledged most answers with its next
/// request has probably done so again.
pub fn guess(now: &Connection) -> Turn {
    let all = now.counts.since(Counts::AFTER_HANDSHAKE);
    let exchanges = all.data_segs_in.min(all.data_segs_out);
    if all.non_data_segs_in <= exchanges / 2 && exchanges > 1 {
        Turn::Server
    } else {
        Turn::Client
    }
}

/// Whether the server has closed this connection on a request that it did not answer.
pub fn cut(end: &Connection, earlier: Option<Earlier>) -> Option<Cut> {
    let earlier = earlier.unwrap_or(Earlier::AFTER_HANDSHAKE);
    let was_waiting = earlier.turn == Turn::Server;
    let was_at_work = earlier.predates_signal && earlier.was_read;
    let was_kept = earlier.counts.bytes_out > 0 || end.counts.bytes_out > 0;
    if end.phase == Phase::Aborted && earlier.had_unsent {
        // A reset throws away what is left to send.
        return Some(Cut::Clear);
    }
    if end.phase == Phase::Aborted {
        // Only the time of the last data is left, and an answer would have come just before.
        let is_unanswered =
            earlier.counts.bytes_out == 0 && earlier.predates_signal || end.since_data_out >= TICK;
        return (was_waiting && is_unanswered)
            .then(|| kind(was_at_work, was_kept, end.since_data_out));
    }
    let news = end.counts.since(earlier.counts);
    let sent_close_notify =
        earlier.counts.bytes_out > 0 && TLS_CLOSE_NOTIFY_SIZES.contains(&news.bytes_out);
    let said_nothing = news.bytes_out == 0 || sent_close_notify;
    let is_same_request = was_waiting && said_nothing;
    let client_spoke_last = said_nothing || end.since_data_in < end.since_data_out;
    let is_new_request = client_spoke_last && is_a_request(news.bytes_in, was_kept);

    // The client acknowledges the server's close_notify and FIN. If the server has acknowledged a FIN
    // in turn, that came second. Any other segment without data is from a client that has given up.
    let closed_second = is_same_request && end.close_is_acknowledged && news.non_data_segs_out == 2;
    let replies = [sent_close_notify, end.close_is_acknowledged, closed_second];
    // MPTCP sends empty packets of its own. There, only a reading shows a client that has closed.
    let is_multipath = earlier.is_multipath || end.is_multipath;
    let has_given_up = !is_multipath && news.non_data_segs_in > replies.map(u32::from).iter().sum();

    let is_cut = (is_same_request || is_new_request) && !has_given_up;
    is_cut.then(|| kind(is_same_request && was_at_work, was_kept, time_waited(end)))
}

/// Whether so many bytes from a client are more than its goodbye. A close counts as one byte.
fn is_a_request(size: u64, has_had_an_answer: bool) -> bool {
    let is_goodbye = |goodbye: &u64| (*goodbye..=goodbye + 1).contains(&size);
    size > SHORTER_THAN_A_REQUEST
        && !(has_had_an_answer && TLS_CLOSE_NOTIFY_SIZES.iter().any(is_goodbye))
}

/// `was_at_work` says that the server had taken the request up before the first signal.
fn kind(was_at_work: bool, was_kept: bool, waited: Duration) -> Cut {
    if was_at_work || waited >= BRIEF {
        Cut::Clear
    } else if was_kept {
        Cut::Crossed
    } else {
        Cut::Brief
    }
}

/// The time from the last request to the close. A server may keep the socket for long after that.
fn time_waited(end: &Connection) -> Duration {
    if end.close_is_acknowledged {
        end.since_data_in
            .saturating_sub(end.since_acknowledgement_in)
    } else {
        end.since_data_in
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Port, Protocol, Socket};

    /// A connection that has had this many requests and answers, the last of each this long ago.
    fn after(requests: (u32, u64), answers: (u32, u64)) -> Connection {
        let port = Port {
            number: 80,
            protocol: Protocol::Tcp,
        };
        Connection {
            cookie: 1,
            socket: Socket {
                inode: 1,
                address: [127, 0, 0, 1].into(),
                port,
                peer_port: 1,
                is_v6: false,
                v6_only: false,
            },
            peer: [0; 4].into(),
            has_resent: false,
            has_unsent: false,
            phase: Phase::Open,
            is_multipath: false,
            counts: Counts {
                bytes_in: 100 * u64::from(requests.0),
                bytes_out: 200 * u64::from(answers.0),
                data_segs_in: requests.0,
                data_segs_out: answers.0,
                ..Counts::AFTER_HANDSHAKE
            },
            unread: 0,
            has_unacknowledged: false,
            close_is_acknowledged: false,
            owes_acknowledgement: false,
            since_data_in: Duration::from_millis(requests.1),
            since_data_out: Duration::from_millis(answers.1),
            since_acknowledgement_in: Duration::from_millis(requests.1.min(answers.1)),
        }
    }

    fn seen(connection: Connection) -> Option<Earlier> {
        Some(Earlier {
            inode: connection.socket.inode,
            turn: turn(&connection, None).unwrap(),
            counts: connection.counts,
            predates_signal: false,
            had_unsent: false,
            was_read: false,
            is_multipath: false,
        })
    }

    #[test]
    fn a_tie_is_broken_by_the_acknowledgements() {
        let mut tie = after((3, 8), (2, 8));
        assert_eq!(turn(&tie, None), Some(Turn::Server));
        tie.counts.non_data_segs_in += 1;
        assert_eq!(turn(&tie, None), None);

        let change = |change: fn(&mut Connection)| {
            let mut tie = tie;
            change(&mut tie);
            turn(&tie, None).unwrap()
        };
        assert_eq!(change(|tie| tie.owes_acknowledgement = true), Turn::Server);
        assert_eq!(change(|tie| tie.has_unacknowledged = true), Turn::Client);
        assert_eq!(
            change(|tie| tie.since_acknowledgement_in /= 2),
            Turn::Client
        );
    }

    #[test]
    fn the_guess_follows_the_habit_of_the_client() {
        let mut tie = after((20, 8), (19, 8));
        tie.counts.non_data_segs_in += 1;
        assert_eq!(guess(&tie), Turn::Server);
        tie.counts.non_data_segs_in += 18;
        assert_eq!(guess(&tie), Turn::Client);
    }

    #[test]
    fn a_request_that_only_crosses_the_close_is_brief() {
        let idle = seen(after((1, 900), (1, 800)));
        assert_eq!(cut(&after((2, 40), (1, 900)), idle), Some(Cut::Crossed));
        assert_eq!(cut(&after((2, 52), (1, 900)), idle), Some(Cut::Clear));

        let mut held_after_the_close = after((2, 140), (1, 900));
        held_after_the_close.close_is_acknowledged = true;
        assert_eq!(cut(&held_after_the_close, idle), Some(Cut::Crossed));

        let fresh = after((1, 0), (0, 0));
        let mut earlier = seen(fresh).unwrap();
        assert_eq!(cut(&fresh, Some(earlier)), Some(Cut::Brief));
        earlier.predates_signal = true;
        assert_eq!(cut(&fresh, Some(earlier)), Some(Cut::Brief));
        earlier.was_read = true;
        assert_eq!(cut(&fresh, Some(earlier)), Some(Cut::Clear));
    }

    #[test]
    fn the_empty_packets_show_who_closed_first() {
        let waiting = after((1, 500), (0, 500));
        let ending = |non_data_segs_in, non_data_segs_out| {
            let mut end = waiting;
            end.close_is_acknowledged = non_data_segs_out > 0;
            end.since_acknowledgement_in = Duration::ZERO;
            end.counts.non_data_segs_in += non_data_segs_in;
            end.counts.non_data_segs_out += non_data_segs_out;
            cut(&end, seen(waiting))
        };
        assert_eq!(ending(0, 0), Some(Cut::Clear), "the server resets");
        assert_eq!(ending(1, 0), None, "the client resets");
        assert_eq!(ending(1, 1), Some(Cut::Clear), "the server closes");
        assert_eq!(ending(2, 2), Some(Cut::Clear), "the client follows later");
        assert_eq!(
            ending(2, 1),
            None,
            "the client closes, and the server follows"
        );
    }

    #[test]
    fn the_goodbye_of_tls_is_no_answer_and_no_request() {
        let waiting = after((2, 500), (1, 800));
        let mut end = after((2, 500), (1, 0));
        end.counts.bytes_out += 24;
        assert_eq!(cut(&end, seen(waiting)), Some(Cut::Clear));
        end.counts.bytes_out += 1;
        assert_eq!(cut(&end, seen(waiting)), None);

        let idle = after((1, 900), (1, 800));
        let mut end = after((1, 40), (1, 44));
        end.counts.bytes_out += 24;
        end.counts.bytes_in += 25;
        assert_eq!(cut(&end, seen(idle)), None);

        // Java sends its farewell, and closes.
        end.counts.bytes_in += 16;
        assert_eq!(cut(&end, seen(idle)), None);
        end.counts.bytes_in += 1;
        assert_eq!(cut(&end, seen(idle)), Some(Cut::Crossed));
    }
}
