use super::{testing::check, *};
use proptest::prelude::*;

const DATE: &str = "Date: Sat, 02 Jan 2027 08:00:00 GMT";

fn head(status: &str, fields: &[&str]) -> String {
    format!("HTTP/1.1 {status}\r\n{}\r\n\r\n", fields.join("\r\n"))
}

#[test]
fn it_takes_the_place_of_keep_alive_or_else_of_the_date_or_else_of_the_version() {
    let cases = [
        (
            vec![DATE, "connection: Keep-Alive"],
            "Keep-Alive",
            "     close",
        ),
        (
            vec!["Connection: Upgrade, keep-alive"],
            "keep-alive",
            "     close",
        ),
        (
            vec![DATE, "Transfer-Encoding: chunked"],
            DATE,
            "Connection:                   close",
        ),
        (vec!["content-length: 4"], "HTTP/1.1", "HTTP/1.0"),
        (vec![DATE, "Connection: Close"], "", ""),
    ];
    for (fields, old, new) in cases {
        let answer = head("200 OK", &fields) + "done";
        assert_eq!(
            String::from_utf8(check(answer.as_bytes())).unwrap(),
            answer.replacen(old, new, 1)
        );
    }
}

#[test]
fn these_are_left_alone() {
    let cases = [
        (head("100 Continue", &["A: b"]), Head::Interim(31)),
        (head("101 Switching Protocols", &[DATE]), Head::Foreign),
        (head("401 Unauthorized", &[DATE]), Head::Challenge),
        (
            head("407 Proxy Authentication Required", &[DATE]),
            Head::Challenge,
        ),
        (
            head(
                "200 OK",
                &["Transfer-Encoding: chunked", "Content-Length: 4"],
            ),
            Head::NoRoom,
        ),
        (head("200 OK", &["Date: today"]), Head::NoRoom),
        (format!("HTTP/1.1 200 OK\r\n{DATE}\r\n"), Head::NoRoom),
        (head("200 OK", &[DATE]).replace("1.1", "2.0"), Head::Foreign),
        (format!("\r\n{}", head("200 OK", &[DATE])), Head::Foreign),
    ];
    for (data, expected) in cases {
        assert_eq!(read(data.as_bytes()), expected, "{data}");
    }
}

prop_compose! {
    fn answer()(
        status in "[011] (10[0-3]|20[04]|304|40[147]|5[0-9]{2})( [ -~]{0,12})?",
        fields in prop::collection::vec(prop_oneof![
            "(?i-u:connection):[ \t]{0,2}((?i-u:keep-alive|close|upgrade|x-hop)( ?, ?)?){0,3}",
            "(?i-u:date): ?[ -~]{0,32}",
            "(?i-u:content-length): [0-9]{0,22}",
            "(?i-u:transfer-encoding): chunked",
            "(X-)?(Connection|Date|Keep-Alive|Server): (keep-alive|close|Date: [ -~]{20})",
        ], 0..6),
        line_end in "\r?\n",
        body in prop_oneof![".{0,40}", Just(head("200 OK", &[DATE, "Connection: keep-alive"]))],
    ) -> Vec<u8> {
        let lines = [&[format!("HTTP/1.{status}")], &fields[..], &[String::new(), body]].concat();
        lines.join(&line_end).into_bytes()
    }
}

proptest! {
    #![proptest_config(crate::model::seeded(2000))]

    #[test]
    fn an_answer_stays_the_same_but_for_closing(answer in answer()) {
        let changed = check(&answer);
        prop_assert_eq!(check(&changed), changed, "a second pass changes nothing");
    }

    #[test]
    fn so_does_one_that_is_damaged_or_cut(mut answer in answer(), place: prop::sample::Index, byte: u8) {
        let place = place.index(answer.len());
        check(&answer[..place]);
        check(&answer[place..]);
        answer[place] = byte;
        check(&answer);
    }
}
