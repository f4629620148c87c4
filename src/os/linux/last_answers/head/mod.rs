//! The head of an HTTP/1 answer, and the change that makes it tell the client to close.
//!
//! A change lies within the head and keeps its length, so TCP needs no mending.

use httparse::{EMPTY_HEADER, Header, Response, Status};
use std::ops::Range;

/// A proxy may pass HTTP/1.0 on, over a connection that it keeps.
const START: &[u8] = b"HTTP/1.";

const CONNECTION: &[u8] = b"Connection:";
const CLOSE: &[u8] = b"close";
const MOST_FIELDS: usize = 256;

/// What some data begins with.
#[derive(Debug, PartialEq, Eq)]
pub enum Head {
    /// Another protocol, or the switch to one.
    Foreign,
    /// A head of this length, which the final one follows.
    Interim(usize),
    /// A demand for credentials. Some schemes need the same connection for their next step.
    Challenge,
    /// A head that is not whole, or has nothing that a change could take the place of.
    NoRoom,
    Final {
        /// `None` if it makes the client close already.
        change: Option<Change>,
        /// The length of the head and the body together, where the head tells it.
        answer_length: Option<u64>,
    },
}

/// These bytes take the place of as many others.
#[derive(Debug, PartialEq, Eq)]
pub struct Change {
    pub offset: usize,
    pub bytes: Vec<u8>,
}

pub fn read(data: &[u8]) -> Head {
    if !data.starts_with(START) {
        return Head::Foreign;
    }
    let mut fields = [EMPTY_HEADER; MOST_FIELDS];
    let mut answer = Response::new(&mut fields);
    let Ok(Status::Complete(length)) = answer.parse(data) else {
        return Head::NoRoom;
    };
    match answer.code {
        Some(101) => Head::Foreign,
        Some(100..200) => Head::Interim(length),
        Some(401 | 407) => Head::Challenge,
        _ => read_final(&data[..length], &answer),
    }
}

fn read_final(head: &[u8], answer: &Response) -> Head {
    let fields = &*answer.headers;
    let option = |wanted: &[u8]| {
        named(fields, "connection")
            .flat_map(|field| field.value.split(|&byte| byte == b','))
            .map(<[u8]>::trim_ascii)
            .find(|option| option.eq_ignore_ascii_case(wanted))
    };
    let body_length = body_length(fields);
    let change = if option(CLOSE).is_some() {
        None
    } else if let Some(keep_alive) = option(b"keep-alive") {
        Some(close_at(place_of(keep_alive, head), b""))
    } else if answer.version == Some(0) {
        None
    } else if let Some(line) = date_line(head, fields) {
        Some(close_at(line, CONNECTION))
    } else if body_length.is_some() {
        // A connection of HTTP/1.0 is closed unless the head says otherwise.
        Some(Change {
            offset: 0,
            bytes: b"HTTP/1.0".to_vec(),
        })
    } else {
        return Head::NoRoom;
    };
    let has_no_body = matches!(answer.code, Some(204 | 304));
    let body_length = if has_no_body { Some(0) } else { body_length };
    Head::Final {
        change,
        answer_length: body_length.map(|body| body.saturating_add(head.len() as u64)),
    }
}

fn named<'a>(fields: &'a [Header], name: &str) -> impl Iterator<Item = &'a Header<'a>> {
    fields
        .iter()
        .filter(|it| it.name.eq_ignore_ascii_case(name))
}

/// `None` for a body in chunks, which HTTP/1.0 does not have.
fn body_length(fields: &[Header]) -> Option<u64> {
    if named(fields, "transfer-encoding").next().is_some() {
        return None;
    }
    let field = named(fields, "content-length").next()?;
    std::str::from_utf8(field.value).ok()?.parse().ok()
}

/// HTTP lets a recipient put in a date that is missing, so that field can be spared.
fn date_line(head: &[u8], fields: &[Header]) -> Option<Range<usize>> {
    let date = named(fields, "date").next()?;
    let start = place_of(date.name.as_bytes(), head).start;
    let length = memchr::memchr2(b'\r', b'\n', &head[start..])?;
    (length >= CONNECTION.len() + CLOSE.len()).then_some(start..start + length)
}

/// `part` is a slice of `whole`.
fn place_of(part: &[u8], whole: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// Fills the place with `prefix`, spaces and `close`.
fn close_at(place: Range<usize>, prefix: &[u8]) -> Change {
    let mut bytes = prefix.to_vec();
    bytes.resize(place.len() - CLOSE.len(), b' ');
    bytes.extend(CLOSE);
    Change {
        offset: place.start,
        bytes,
    }
}

#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
