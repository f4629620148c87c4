//! What must hold of the change to any data. The properties and the fuzzer share it.

use super::{Head, read};
use httparse::{EMPTY_HEADER, Response, Status};

#[derive(Debug, PartialEq)]
struct Answer {
    head_length: usize,
    status: (Option<u16>, Option<String>),
    /// All the fields but `Connection` and `Date`.
    fields: Vec<(String, Vec<u8>)>,
    /// The options of `Connection`, but for `close` and `keep-alive`.
    options: Vec<Vec<u8>>,
}

/// Returns the answer with whether it makes a client close, its number of dates, and whether its version
/// can carry its body.
fn parse(data: &[u8]) -> Option<(Answer, bool, usize, bool)> {
    let mut fields = [EMPTY_HEADER; 1024];
    let mut head = Response::new(&mut fields);
    let Ok(Status::Complete(head_length)) = head.parse(data) else {
        return None;
    };
    let lowercase = |field: &httparse::Header| (field.name.to_lowercase(), field.value.to_vec());
    let mut fields = Vec::from_iter(head.headers.iter().map(lowercase));
    let count = |name: &str| fields.iter().filter(|field| field.0 == name).count();
    let (dates, is_framed) = (
        count("date"),
        head.version == Some(1) || count("transfer-encoding") == 0,
    );

    let mut options = Vec::new();
    for (_, value) in fields.iter().filter(|field| field.0 == "connection") {
        options.extend(
            value
                .split(|&it| it == b',')
                .map(|it| it.trim_ascii().to_ascii_lowercase()),
        );
    }
    let has = |option: &[u8]| options.iter().any(|it| it == option);
    let closes = has(b"close") || head.version == Some(0) && !has(b"keep-alive");
    options.retain(|it| it != b"close" && it != b"keep-alive");
    fields.retain(|field| field.0 != "connection" && field.0 != "date");

    let status = (head.code, head.reason.map(String::from));
    Some((
        Answer {
            head_length,
            status,
            fields,
            options,
        },
        closes,
        dates,
        is_framed,
    ))
}

/// Returns the data as it goes out.
pub fn check(data: &[u8]) -> Vec<u8> {
    let Head::Final { change, .. } = read(data) else {
        return data.to_vec();
    };
    let mut changed = data.to_vec();
    if let Some(change) = change {
        changed[change.offset..][..change.bytes.len()].copy_from_slice(&change.bytes);
    }

    assert!(
        data.starts_with(b"HTTP/1."),
        "what is no head stays as it is"
    );
    let (before, _, dates_before, was_framed) =
        parse(data).expect("what is no head stays as it is");
    let (after, closes, dates, is_framed) = parse(&changed).expect("a head still parses");
    assert_eq!(
        changed[before.head_length..],
        data[before.head_length..],
        "the body stays"
    );
    assert_eq!(after, before, "the answer is the same");
    assert!(closes && is_framed == was_framed && dates + 1 >= dates_before);
    assert!(!matches!(before.status.0, Some(100..200 | 401 | 407)));
    changed
}
