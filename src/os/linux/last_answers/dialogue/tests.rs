use super::*;
use proptest::prelude::*;

const REQUEST: &str = "GET / HTTP/1.1\r\nHost: shop\r\n\r\n";
const ANSWER: &str = "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\nContent-Length: 4\r\n\r\ndone";

fn last(answer: &str) -> String {
    answer.replacen("keep-alive", "     close", 1)
}

/// A connection on which the client gets each packet at once. Its positions soon wrap.
struct Line {
    dialogue: Dialogue,
    position: Position,
    requests: usize,
    /// All the other sightings.
    sightings: Vec<Sighting>,
}

impl Line {
    fn new() -> Line {
        Line {
            dialogue: Dialogue::default(),
            position: Position::MAX - 30,
            requests: 0,
            sightings: Vec::new(),
        }
    }

    fn client(&mut self, data: &str) {
        let sighting = self
            .dialogue
            .note_from_client(self.position, data.as_bytes());
        self.requests += usize::from(sighting == Some(Sighting::Asked));
        self.sightings
            .extend(sighting.filter(|it| *it != Sighting::Asked));
    }

    /// Returns what goes out.
    fn server(&mut self, data: &str) -> String {
        let sent = self.send_at(self.position, data);
        self.position = self.position.wrapping_add(data.len() as u32);
        sent
    }

    fn send_at(&mut self, at: Position, data: &str) -> String {
        let mut data = data.as_bytes().to_vec();
        self.sightings
            .extend(self.dialogue.note_from_server(at, &data, true));
        self.dialogue.apply_change(at, &mut data);
        String::from_utf8(data).unwrap()
    }

    #[track_caller]
    fn passes(&mut self, data: &str) {
        assert_eq!(self.server(data), data);
    }
}

#[test]
fn only_the_first_data_after_a_request_is_a_head() {
    let mut line = Line::new();
    line.passes(ANSWER);
    line.dialogue.note_waiting();
    line.passes(ANSWER);
    line.client("an upload that is echoed");
    line.passes(ANSWER);
    line.client(REQUEST);
    line.client("its body");
    assert_eq!(line.server(ANSWER), last(ANSWER));
    assert_eq!((line.requests, line.sightings), (2, vec![Sighting::Told]));
}

#[test]
fn a_kept_connection_of_http_1_0_gets_a_last_answer_too() {
    for answer in [ANSWER.to_owned(), ANSWER.replace("1.1", "1.0")] {
        let mut line = Line::new();
        line.client(&REQUEST.replace("1.1", "1.0"));
        assert_eq!(line.server(&answer), last(&answer));
    }
}

#[test]
fn a_request_that_was_in_flight_already_counts_once_unless_packets_were_missed() {
    for (has_seen_it, has_gap) in [(false, false), (true, false), (false, true)] {
        let mut line = Line::new();
        if has_seen_it {
            line.client(REQUEST);
        }
        line.dialogue.note_waiting();
        if has_gap {
            line.dialogue.note_gap();
        }
        assert_eq!(line.server(ANSWER) == ANSWER, has_gap);
    }
}

#[test]
fn a_body_is_no_head_even_if_the_head_has_passed_unseen() {
    let mut line = Line::new();
    line.client(REQUEST);
    line.position = line.position.wrapping_add(100);
    line.passes(ANSWER);
}

#[test]
fn nor_is_it_if_the_client_speaks_before_it_has_had_all() {
    let mut line = Line::new();
    let began = line.position;
    line.passes(ANSWER);
    line.dialogue.note_from_client(began, REQUEST.as_bytes());
    assert_eq!(line.send_at(began, ANSWER), ANSWER);
    line.passes(ANSWER);
}

#[test]
fn a_connection_whose_answer_was_no_http_is_never_touched() {
    for first in ["+OK\r\n", "HTTP/1.1 101 Switching Protocols\r\n\r\n"] {
        let mut line = Line::new();
        for answer in [first, ANSWER] {
            line.client(REQUEST);
            line.passes(answer);
        }
        assert_eq!(line.sightings, [Sighting::Foreign]);
    }
}

#[test]
fn the_final_answer_follows_an_interim_one_or_a_challenge() {
    const CONTINUE: &str = "HTTP/1.1 100 Continue\r\n\r\n";
    let mut line = Line::new();
    line.client(REQUEST);
    line.passes(&ANSWER.replace("200", "401"));
    line.client(REQUEST);
    line.passes(CONTINUE);
    line.client("its body");
    let both = format!("{CONTINUE}{ANSWER}");
    assert_eq!(line.server(&both), last(&both));
}

#[test]
fn a_client_that_is_seen_to_pipeline_keeps_all_its_answers() {
    let mut line = Line::new();
    line.client(&REQUEST.repeat(2));
    line.passes(ANSWER);
    line.passes(ANSWER);
    line.client(REQUEST);
    line.passes(&ANSWER.repeat(2));
    assert_eq!(line.sightings, [Sighting::Pipelined; 2]);
}

#[test]
fn the_answers_behind_a_last_one_are_counted_and_its_body_is_not() {
    let with_length = format!(
        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
        ANSWER.len()
    );
    let in_chunks =
        "HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n42\r\n";
    for parts in [
        &[&with_length, ANSWER][..],
        &[in_chunks, ANSWER, "\r\n0\r\n\r\n"],
    ] {
        let mut line = Line::new();
        line.dialogue.note_waiting();
        parts.iter().for_each(|part| line.passes(part));
        line.passes(&format!("{with_length}{ANSWER}{ANSWER}"));
        line.client(REQUEST);
        assert_eq!(
            line.sightings,
            [Sighting::Told, Sighting::Stranded(2), Sighting::Ignored]
        );
    }
}

#[test]
fn a_request_after_the_close_has_crossed_it_and_a_goodbye_has_not() {
    let mut line = Line::new();
    line.dialogue.note_close();
    line.client(&"x".repeat(40));
    assert_eq!(line.sightings, []);
    line.client(REQUEST);
    assert_eq!(line.sightings, [Sighting::Crossed]);
}

#[test]
fn an_exchange_is_under_way_from_its_request_to_the_end_of_its_last_answer() {
    let in_chunks = "HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n";
    let not_modified = ANSWER.replace("200", "304").replace("done", "");
    let answers = [
        vec![&ANSWER[..ANSWER.len() - 2], "ne"],
        vec![in_chunks, "2\r\n10\r\n", "0\r\n\r\n"],
        vec!["HTTP/1.1 100 Continue\r\n\r\n", &not_modified],
    ];
    for parts in answers {
        let mut line = Line::new();
        line.client(REQUEST);
        for part in parts {
            assert!(line.dialogue.is_under_way());
            line.server(part);
        }
        assert!(!line.dialogue.is_under_way());
    }
}

#[test]
fn the_same_position_four_gigabytes_later_is_not_changed() {
    let mut line = Line::new();
    let began = line.position;
    line.client(REQUEST);
    line.server(ANSWER);
    line.client("");
    assert_eq!(line.send_at(began, ANSWER), ANSWER);
}

proptest! {
    #![proptest_config(crate::model::seeded(512))]

    #[test]
    fn any_part_that_is_sent_again_gets_the_same_change(position: u32, ends in [0..=ANSWER.len(), 0..=ANSWER.len()]) {
        let mut line = Line { position, ..Line::new() };
        line.client(REQUEST);
        let first = line.server(ANSWER);
        let part = ends[0].min(ends[1])..ends[0].max(ends[1]);
        let again = line.send_at(position.wrapping_add(part.start as u32), &ANSWER[part.clone()]);
        prop_assert_eq!(again, &first[part]);
        prop_assert_eq!(line.sightings, [Sighting::Told]);
    }
}
